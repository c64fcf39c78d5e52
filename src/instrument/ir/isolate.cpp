#include "instrument/ir/isolate.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "instrument/front/source_names.h"
#include "instrument/ir/long_longs.h"
#include "instrument/ir/members.h"
#include "instrument/ir/undefined.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t most_instructions = 200'000;

// Each round frees the variables whose addresses were kept in those of the round before.
void promote_variables(llvm::Function& function) {
  llvm::DominatorTree dominators(function);
  while (true) {
    std::vector<llvm::AllocaInst*> variables;
    for (llvm::Instruction& instruction : function.getEntryBlock()) {
      auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      if (variable != nullptr && llvm::isAllocaPromotable(variable)) variables.push_back(variable);
    }
    if (variables.empty()) return;
    for (llvm::AllocaInst* variable : variables) {
      llvm::Type* type = variable->getAllocatedType();
      if (type->isTargetExtTy() || type->isAggregateType()) continue;
      llvm::IRBuilder<> builder(variable->getNextNode());
      auto* unset = llvm::cast<llvm::Instruction>(builder.CreateFreeze(llvm::PoisonValue::get(type)));
      name_unset_variable(*unset, *variable);
      builder.CreateStore(unset, variable);
    }
    llvm::PromoteMemToReg(variables, dominators);
  }
}

bool is_only_a_hint(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call != nullptr && call->isAssumeLikeIntrinsic() && call->getType()->isVoidTy();
}

void tidy_up(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    const bool is_unused = llvm::isa<llvm::FreezeInst>(instruction) && instruction.use_empty();
    if (is_unused || is_only_a_hint(instruction)) {
      instruction.eraseFromParent();
    } else if (instruction.getType()->isIntegerTy() && !instruction.mayReadOrWriteMemory()) {
      llvm::Constant* value = llvm::ConstantFoldInstruction(&instruction, function.getDataLayout());
      if (value != nullptr && hazard_of(instruction) == Hazard::none) {
        instruction.replaceAllUsesWith(value);
        instruction.eraseFromParent();
      }
    }
  }
  fold_branches(function);
}

std::vector<llvm::CallBase*> calls_to_inline(llvm::Function& function) {
  std::vector<llvm::CallBase*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call == nullptr) continue;
    if (call->isInlineAsm()) throw Unsupported("it has inline assembly");
    const llvm::Function* callee = call->getCalledFunction();
    if (callee == nullptr) throw Unsupported("it calls a function through a pointer, or with the wrong type");
    if (callee->getName().starts_with("__enqueue_kernel")) throw Unsupported("it enqueues kernels itself");
    if (!callee->isDeclaration()) calls.push_back(call);
  }
  return calls;
}

// Callees come first, so that each is simplified once.
class Inliner {
 public:
  size_t flatten(llvm::Function& function) {
    if (const auto known = sizes_.find(&function); known != sizes_.end()) {
      if (known->second == 0) throw Unsupported("it is recursive");
      return known->second;
    }
    sizes_[&function] = 0;
    members_.add_to(function);
    keep_undefined_constants(function);
    promote_variables(function);
    tidy_up(function);
    size_t size = function.getInstructionCount();
    for (llvm::CallBase* call : calls_to_inline(function)) {
      size += flatten(*call->getCalledFunction());
      if (size > most_instructions)
        throw Unsupported("it has more than " + std::to_string(most_instructions) + " operations");
      llvm::InlineFunctionInfo info;
      const llvm::InlineResult result = llvm::InlineFunction(*call, info, false, nullptr, false);
      if (!result.isSuccess())
        throw Unsupported(std::string("a call cannot be inlined: ") + result.getFailureReason());
    }
    keep_undefined_constants(function);
    promote_variables(function);
    tidy_up(function);
    return sizes_[&function] = function.getInstructionCount();
  }

 private:
  llvm::DenseMap<llvm::Function*, size_t> sizes_;  // 0 while under way
  MemberNotes members_;
};

void drop_unused_variables(llvm::Module& module) {
  for (bool dropped = true; std::exchange(dropped, false);) {
    for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(module.globals())) {
      variable.removeDeadConstantUsers();
      if (!variable.use_empty()) continue;
      variable.eraseFromParent();
      dropped = true;
    }
  }
}

// After this, only variables and pointer parameters are objects.
void copy_struct_parameters(llvm::Function& kernel) {
  llvm::IRBuilder<> builder(&kernel.getEntryBlock().front());
  builder.SetCurrentDebugLocation({});
  for (llvm::Argument& parameter : kernel.args()) {
    if (!parameter.hasByValAttr()) continue;
    builder.SetInsertPoint(&kernel.getEntryBlock(), kernel.getEntryBlock().begin());
    llvm::AllocaInst* copy = builder.CreateAlloca(parameter.getParamByValType());
    copy->setAlignment(parameter.getParamAlign().value_or(copy->getAlign()));
    parameter.replaceAllUsesWith(copy);
    builder.SetInsertPoint(&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    builder.CreateMemCpy(copy, copy->getAlign(), &parameter, copy->getAlign(),
                         kernel.getDataLayout().getTypeAllocSize(copy->getAllocatedType()));
  }
}

}  // namespace

void fold_branches(llvm::Function& function) {
  for (llvm::BasicBlock& block : function) llvm::ConstantFoldTerminator(&block);
  llvm::EliminateUnreachableBlocks(function);
  for (llvm::BasicBlock& block : llvm::make_early_inc_range(function))
    llvm::MergeBlockIntoPredecessor(&block);
}

void isolate(llvm::Function& kernel) {
  llvm::Module& module = *kernel.getParent();
  // The inliner would fold a load beyond the end of a table that it knows.
  for (llvm::GlobalVariable& variable : module.globals()) variable.setExternallyInitialized(true);
  Inliner().flatten(kernel);
  narrow_long_longs(kernel);
  for (llvm::Function& function : module) {
    if (&function != &kernel && !function.isDeclaration()) function.deleteBody();
  }
  for (llvm::GlobalVariable& variable : module.globals()) variable.setExternallyInitialized(false);
  drop_unused_variables(module);
  copy_struct_parameters(kernel);
}

// Through the C interface, whose header is a thousandth of the size.
void run_pipeline(llvm::Module& module, const char* pipeline) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  llvm::cantFail(llvm::unwrap(LLVMRunPasses(llvm::wrap(&module), pipeline, nullptr, options)));
  LLVMDisposePassBuilderOptions(options);
}

}  // namespace kautopsy::instrument
