#include "instrument/cuda/unit.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/SourceMgr.h>

#include "base/error.h"
#include "instrument/cuda/device_code.h"

namespace kautopsy::instrument::cuda {
namespace {

// The host's stubs and shadows, by the names that the device half has for them.
struct Registered {
  llvm::StringMap<llvm::Function*> kernels;
  llvm::StringMap<llvm::GlobalVariable*> variables;
};

// Leaves the constructor that would hand them to NVIDIA's runtime with nothing to do.
Registered take_registrations(llvm::Module& host) {
  Registered registered;
  if (llvm::Function* list = host.getFunction("__cuda_register_globals")) {
    for (const llvm::CallInst* call : instructions_of<llvm::CallInst>(*list)) {
      StringRef name;
      llvm::getConstantStringInfo(call->getArgOperand(2), name);
      Value* own = call->getArgOperand(1)->stripPointerCasts();
      if (auto* stub = llvm::dyn_cast<llvm::Function>(own)) registered.kernels[name] = stub;
      if (auto* shadow = llvm::dyn_cast<llvm::GlobalVariable>(own)) registered.variables[name] = shadow;
    }
  }
  for (const StringRef name : {"__cuda_register_globals", "__cuda_module_ctor", "__cuda_module_dtor"}) {
    llvm::Function* function = host.getFunction(name);
    if (function == nullptr) continue;
    function->dropAllReferences();
    Emitter(llvm::BasicBlock::Create(host.getContext(), "", function)).CreateRetVoid();
  }
  for (llvm::GlobalAlias& alias : llvm::make_early_inc_range(host.aliases())) {
    if (alias.getName().starts_with("__fatbinwrap")) alias.eraseFromParent();
  }
  return registered;
}

void join_halves(llvm::Module& host, const Registered& registered) {
  for (const auto& [name, stub] : registered.kernels) {
    if (llvm::GlobalVariable* declared = host.getNamedGlobal((stub_prefix + name).str())) {
      declared->replaceAllUsesWith(stub);
      declared->eraseFromParent();
    }
    // So that a launch's stack starts at the line of the launch.
    llvm::stripDebugInfo(*stub);
    stub->removeFnAttr(llvm::Attribute::OptimizeNone);
    stub->removeFnAttr(llvm::Attribute::NoInline);
    stub->addFnAttr(llvm::Attribute::AlwaysInline);
  }
  // A variable has one place, which the host and the kernels both name.
  for (const auto& [name, shadow] : registered.variables) {
    llvm::GlobalVariable* variable = host.getNamedGlobal((name + device_suffix).str());
    if (variable == nullptr || shadow->isDeclaration()) continue;
    shadow->replaceAllUsesWith(llvm::ConstantExpr::getPointerCast(variable, shadow->getType()));
    variable->takeName(shadow);
    variable->setLinkage(shadow->getLinkage());
    variable->setDSOLocal(variable->hasLocalLinkage());
    shadow->eraseFromParent();
  }
}

std::unique_ptr<llvm::Module> read_module(const std::string& path, llvm::LLVMContext& context) {
  llvm::SMDiagnostic problem;
  auto module = llvm::parseIRFile(path, problem, context);
  if (!module) throw std::runtime_error(path + ": " + problem.getMessage().str());
  return module;
}

void build(std::span<const std::string> arguments) {
  llvm::LLVMContext context;
  const auto host = read_module(arguments[0], context);
  auto device = read_module(arguments[1], context);
  const Registered registered = take_registrations(*host);
  llvm::StringSet<> launched;
  for (const auto& kernel : registered.kernels) launched.insert(kernel.getKey());
  device->setTargetTriple(host->getTargetTriple());
  device->setDataLayout(host->getDataLayout());
  compile_for_host(*device, launched, arguments[3] == "relocatable",
                   {arguments.begin() + 4, arguments.end()});
  if (llvm::Linker::linkModules(*host, std::move(device)))
    throw std::runtime_error("its two halves do not link");
  join_halves(*host, registered);
  if (llvm::verifyModule(*host, &llvm::errs()))
    throw std::runtime_error("kautopsy has made invalid code of it");
  std::error_code error;
  llvm::raw_fd_ostream output(arguments[2], error);
  if (error) throw std::system_error(error, arguments[2]);
  llvm::WriteBitcodeToFile(*host, output);
}

}  // namespace

int build_unit(std::span<const std::string> arguments) {
  try {
    if (arguments.size() < 4) throw std::runtime_error("only `kautopsy nvcc` runs this program");
    build(arguments);
    return 0;
  } catch (const Refusal& refusal) {
    llvm::errs() << refusal.what() << "\n";
    return 1;
  } catch (const std::exception& error) {
    llvm::errs() << "kautopsy-instrument: " << error.what() << "\n";
    return exit_status::internal_failure;
  }
}

}  // namespace kautopsy::instrument::cuda
