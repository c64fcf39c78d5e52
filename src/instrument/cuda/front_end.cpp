#include "instrument/cuda/front_end.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/Local.h>

#include "instrument/cuda/library_calls.h"
#include "instrument/cuda/operation.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

void run_passes(llvm::Module& module, StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

const llvm::DIVariable* parameter_of(const llvm::Function& kernel, unsigned index) {
  for (const llvm::BasicBlock& block : kernel) {
    for (const llvm::Instruction& instruction : block) {
      for (const llvm::DbgVariableRecord& record : llvm::filterDbgVars(instruction.getDbgRecordRange())) {
        if (record.getVariable()->getArg() == index + 1 && record.getDebugLoc().getInlinedAt() == nullptr)
          return record.getVariable();
      }
    }
  }
  return nullptr;
}

KernelEntry entry_for(llvm::Function& kernel) {
  llvm::LLVMContext& context = kernel.getContext();
  const llvm::DataLayout& layout = kernel.getDataLayout();
  KernelEntry entry{kernel.getName().str()};
  kernel.getFnAttribute("nvvm.maxntid")
      .getValueAsString()
      .split(',')
      .first.getAsInteger(10, entry.max_threads);
  for (const llvm::Argument& argument : kernel.args())
    entry.parameters.push_back({parameter_of(kernel, argument.getArgNo())});
  entry.function = llvm::Function::Create(
      llvm::FunctionType::get(Type::getVoidTy(context), {llvm::PointerType::getUnqual(context)}, false),
      llvm::Function::ExternalLinkage, kernel.getName() + entry_suffix, kernel.getParent());
  entry.function->splice(entry.function->end(), &kernel);
  entry.function->setSubprogram(kernel.getSubprogram());
  kernel.deleteBody();
  kernel.setComdat(nullptr);
  Emitter emit(&entry.function->getEntryBlock(),
               entry.function->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  uint64_t end = 0;
  for (auto [argument, parameter] : llvm::zip(kernel.args(), entry.parameters)) {
    Type* type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    parameter.size = layout.getTypeAllocSize(type);
    parameter.offset = llvm::alignTo(end, sizeof(uint64_t));
    end = parameter.offset + parameter.size;
    Value* place = emit.CreatePtrAdd(entry.function->getArg(0), emit.getInt64(parameter.offset));
    if (argument.hasByValAttr()) {
      llvm::AllocaInst* copy = emit.variable(type);
      copy->setAlignment(std::max(copy->getAlign(), argument.getParamAlign().valueOrOne()));
      emit.CreateMemCpy(copy, copy->getAlign(), place, llvm::Align(1), parameter.size);
      argument.replaceAllUsesWith(copy);
    } else {
      argument.replaceAllUsesWith(emit.CreateAlignedLoad(type, place, llvm::Align(1)));
    }
  }
  return entry;
}

// Else promoting a variable to a register would lose that nothing has set it.
void mark_unset_variables(llvm::Function& function, SourceFacts& facts) {
  for (llvm::AllocaInst* memory : instructions_of<llvm::AllocaInst>(function)) {
    for (llvm::DbgVariableRecord* record : llvm::findDVRDeclares(memory)) {
      llvm::DILocalVariable* variable = record->getVariable();
      const auto size = memory->getAllocationSize(function.getDataLayout());
      if (variable->isParameter() || !size || facts.owner_of(variable->getFile()) != SourceFacts::Owner::user)
        continue;
      Emitter emit(record->getMarker()->MarkedInstr);
      emit.SetCurrentDebugLocation(record->getDebugLoc());
      const bool is_scalar = memory->getAllocatedType()->isSingleValueType() && *size <= sizeof(uint64_t);
      const uint64_t width = is_scalar ? 8 * size->getFixedValue() : 8;
      llvm::CallInst* value = emit.pure_call(undefined_prefix + llvm::Twine(width),
                                             emit.getIntNTy(static_cast<unsigned>(width)), {});
      value->setMetadata(subject_tag, variable);
      if (is_scalar) emit.CreateStore(emit.as(memory->getAllocatedType(), value), memory);
      if (!is_scalar) emit.CreateMemSet(memory, value, *size, memory->getAlign());
    }
  }
}

// Clang makes atomicAdd() and its kin sequentially consistent, while CUDA promises no order at all.
void relax_atomics(llvm::Function& function) {
  const llvm::DISubprogram* source = function.getSubprogram();
  if (source == nullptr || !source->getFilename().ends_with("__clang_cuda_device_functions.h")) return;
  for (auto* update : instructions_of<llvm::AtomicRMWInst>(function))
    update->setOrdering(llvm::AtomicOrdering::Monotonic);
  for (auto* exchange : instructions_of<llvm::AtomicCmpXchgInst>(function)) {
    exchange->setSuccessOrdering(llvm::AtomicOrdering::Monotonic);
    exchange->setFailureOrdering(llvm::AtomicOrdering::Monotonic);
  }
}

// For `*(float4*)&tile[i]`, Clang keeps the alignment of the variable, while nvcc trusts the cast.
void restore_vector_alignment(llvm::Function& function) {
  const auto is_in_shared = [](const Value* pointer) {
    const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(llvm::getUnderlyingObject(pointer, 0));
    return variable != nullptr && variable->getAddressSpace() == shared_address_space;
  };
  for (auto* copy : instructions_of<llvm::MemCpyInst>(function)) {
    const auto* length = llvm::dyn_cast<llvm::ConstantInt>(copy->getLength());
    if (length == nullptr || !llvm::is_contained({8U, 16U}, length->getZExtValue())) continue;
    const llvm::Align whole(length->getZExtValue());
    if (copy->getSourceAlign() == whole && is_in_shared(copy->getRawDest())) copy->setDestAlignment(whole);
    if (copy->getDestAlign() == whole && is_in_shared(copy->getRawSource())) copy->setSourceAlignment(whole);
  }
}

// A refusal waits until it is known whether a kernel can get there.
void lower_call(llvm::CallInst& call, bool is_relocatable) {
  const StringRef name = callee_name(call);
  call.setCallingConv(llvm::CallingConv::C);
  call.removeFnAttr(llvm::Attribute::NoInline);
  try {
    if (call.isInlineAsm()) {
      lower_inline_ptx(call);
    } else if (name.starts_with("llvm.nvvm.")) {
      lower_intrinsic(call);
    } else if (call.getCalledFunction() == nullptr || !call.getCalledFunction()->isDeclaration() ||
               simplify_library_call(call)) {
      return;
    } else if (name.starts_with("cuda") || name.starts_with("__cuda")) {
      throw Refusal("a call of " + name + " from a kernel, which is dynamic parallelism");
    } else if (!is_relocatable && !name.starts_with("llvm.") && !name.starts_with("kautopsy") &&
               !name.starts_with(simulator::libdevice_prefix)) {
      throw Refusal("a call of " + llvm::demangle(name) +
                    ", which this file does not define, without -rdc=true");
    }
  } catch (const Refusal& refusal) {
    Emitter emit(&call);
    llvm::LLVMContext& context = call.getContext();
    emit.call(refusal_function, emit.getVoidTy(), {})
        ->setMetadata(subject_tag, llvm::MDNode::get(context, llvm::MDString::get(context, refusal.what())));
    replace(call, nullptr);
  }
}

// No more than this, since an optimiser would drop accesses, merge lines, and load what the source does not.
void tidy(llvm::Function& function) {
  for (llvm::IntrinsicInst* call : instructions_of<llvm::IntrinsicInst>(function)) {
    if (call->isLifetimeStartOrEnd()) call->eraseFromParent();
  }
  for (auto* part : instructions_of<llvm::ExtractValueInst>(function)) {
    if (Value* inserted = llvm::FindInsertedValue(part->getAggregateOperand(), part->getIndices()))
      replace(*part, inserted);
  }
  for (llvm::BasicBlock& block : function) llvm::ConstantFoldTerminator(&block);
  llvm::removeUnreachableBlocks(function);
  uint64_t place = 0;
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(function)) {
    if (simulator_entry(*call) == "warp" &&
        call->getArgOperand(1) == Emitter(call).number(threads::WarpOp::converge))
      call->setArgOperand(3, Emitter(call).getInt64(++place));
  }
}

void define_pure_virtual(llvm::Module& module) {
  llvm::Function* function = module.getFunction("__cxa_pure_virtual");
  if (function == nullptr || !function->isDeclaration()) return;
  function->setLinkage(llvm::Function::InternalLinkage);
  Emitter emit(llvm::BasicBlock::Create(module.getContext(), "", function));
  emit.fail(threads::Failure::trap);
  emit.CreateUnreachable();
}

}  // namespace

void refuse_at(SourceFacts& facts, const llvm::Instruction& place, const llvm::Twine& what) {
  throw Refusal(facts.place_of(place) + ": error: the simulator does not support " + what);
}

std::vector<KernelEntry> lower_cuda(llvm::Module& module, SourceFacts& facts,
                                    const llvm::StringSet<>& launched, bool is_relocatable) {
  std::vector<KernelEntry> kernels;
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (function.isDeclaration() || function.getName().ends_with(entry_suffix)) continue;
    const bool is_kernel = function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
    if (is_kernel && launched.contains(function.getName())) {
      kernels.push_back(entry_for(function));
    } else if (is_kernel || !is_relocatable || !function.hasExternalLinkage()) {
      function.setLinkage(llvm::Function::InternalLinkage);
      function.setComdat(nullptr);
    }
  }
  define_pure_virtual(module);
  run_passes(module, "globaldce");
  for (llvm::Function& function : module) {
    if (function.getName().starts_with("inline_ptx")) continue;
    mark_unset_variables(function, facts);
    relax_atomics(function);
    restore_vector_alignment(function);
    for (llvm::CallInst* call : instructions_of<llvm::CallInst>(function)) lower_call(*call, is_relocatable);
  }
  for (llvm::Function& function : module) {
    if (function.isIntrinsic() || function.getName().starts_with(simulator_prefix)) continue;
    function.setCallingConv(llvm::CallingConv::C);
    function.setAttributes(function.getAttributes().removeFnAttributes(module.getContext()));
    function.setDoesNotThrow();
    if (!function.isDeclaration()) function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  run_passes(module, "function(sroa),always-inline,globaldce,function(sroa,instsimplify,sroa)");
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.removeFnAttr(llvm::Attribute::AlwaysInline);
    tidy(function);
    for (const llvm::CallInst* call : instructions_of<llvm::CallInst>(function)) {
      if (callee_name(*call) == refusal_function)
        refuse_at(facts, *call,
                  llvm::cast<llvm::MDString>(call->getMetadata(subject_tag)->getOperand(0))->getString());
    }
  }
  return kernels;
}

}  // namespace kautopsy::instrument::cuda
