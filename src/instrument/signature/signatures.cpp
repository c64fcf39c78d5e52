#include "instrument/signature/signatures.h"

#include <llvm/IR/DebugInfo.h>

#include <algorithm>

#include "instrument/front/opencl_front_end.h"
#include "instrument/front/source_names.h"
#include "instrument/front/spirv_front_end.h"
#include "instrument/ir/flatten.h"
#include "instrument/signature/carried.h"
#include "instrument/signature/coverage.h"

namespace kautopsy::instrument {
namespace {

struct DeclaredKernel {
  llvm::Function* function;
  std::vector<std::string> names;
  std::vector<Element> elements;
};

// Only the debug information knows members, signs and what a pointer points to.
DeclaredKernel declaration_of(llvm::Function& function) {
  DeclaredKernel kernel{&function, std::vector<std::string>(function.arg_size()),
                        std::vector<Element>(function.arg_size())};
  if (function.getSubprogram() == nullptr) {
    for (const llvm::Argument& parameter : function.args())
      kernel.names[parameter.getArgNo()] = parameter.getName();
    return kernel;
  }
  for (const llvm::DINode* node : function.getSubprogram()->getRetainedNodes()) {
    const auto* variable = llvm::dyn_cast<llvm::DILocalVariable>(node);
    if (variable == nullptr || !variable->isParameter() || variable->getArg() > function.arg_size()) continue;
    kernel.names[variable->getArg() - 1] = variable->getName();
    kernel.elements[variable->getArg() - 1] = declared_element(variable->getType());
  }
  return kernel;
}

bool is_by_value(const llvm::Argument& parameter) {
  return parameter.hasByValAttr() ||
         (!parameter.getType()->isPointerTy() && !parameter.getType()->isTargetExtTy());
}

ParameterUse use_of(const llvm::Argument& parameter, const Element& element, const MemoryUse& memory) {
  ParameterUse use;
  if (!parameter.getType()->isTargetExtTy()) {  // an image, a sampler or a pipe
    use.element_size = element.size;
    use.fields = listed_fields(element);
  }
  if (is_by_value(parameter)) {
    use.reads = !parameter.use_empty();
    return use;
  }
  use.reads = use.writes = memory.has_escaped(parameter);
  for (const Handling& touch : memory.touches_of(parameter)) {
    use.reads = use.reads || touch.access->reads;
    use.writes = use.writes || touch.access->writes();
  }
  return use;
}

Signature signature_of(const DeclaredKernel& kernel) {
  const MemoryUse memory(*kernel.function);
  const llvm::DominatorTree dominators(*kernel.function);
  std::vector<Element> elements = kernel.elements;
  for (const llvm::Argument& parameter : kernel.function->args()) {
    Element& element = elements[parameter.getArgNo()];
    if (llvm::Type* type = spirv_element_type(parameter))
      element = element_of_type(*type, parameter, memory.touches_of(parameter));
    if (!is_by_value(parameter)) element = real_element(element, memory.touches_of(parameter));
  }
  Signature signature{kernel.function->getName().str(), {}, memory.follows_pointers()};
  for (const llvm::Argument& parameter : kernel.function->args()) {
    const Element& element = elements[parameter.getArgNo()];
    ParameterUse& use = signature.parameters.emplace_back(use_of(parameter, element, memory));
    use.name = kernel.names[parameter.getArgNo()];
    if (!use.writes) continue;
    use.stores = carried_to(parameter, elements, memory, dominators);
    use.coverage = coverage_of(parameter, element, memory);
  }
  return signature;
}

}  // namespace

store::SignatureReply find_signatures(const store::SignatureRequest& request) {
  llvm::LLVMContext context;
  const Compiled compiled = request.is_spirv ? translate_spirv(context, request.units, request.search_path)
                                             : compile_opencl(context, request.units, request.traits);
  const char* failure =
      request.is_spirv ? "its SPIR-V cannot be read: " : "Clang cannot compile its source: ";
  if (!compiled.module) return {.problem = failure + compiled.error};
  std::vector<DeclaredKernel> kernels;
  for (llvm::Function& function : *compiled.module) {
    if (function.isDeclaration() || function.getCallingConv() != llvm::CallingConv::SPIR_KERNEL) continue;
    function.setLinkage(llvm::GlobalValue::ExternalLinkage);  // or an inline kernel would go with the helpers
    kernels.push_back(declaration_of(function));
  }
  store::SignatureReply reply{.read_other_files = compiled.read_other_files};
  for (const llvm::GlobalVariable& variable : compiled.module->globals()) {
    if (is_program_variable(variable)) reply.variables.push_back(variable.getName().str());
  }
  llvm::StripDebugInfo(*compiled.module);
  flatten(*compiled.module);
  for (const DeclaredKernel& kernel : kernels) reply.signatures.push_back(signature_of(kernel));
  return reply;
}

}  // namespace kautopsy::instrument
