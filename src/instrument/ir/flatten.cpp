#include "instrument/ir/flatten.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

namespace kautopsy::instrument {
namespace {

// Through the C interface, whose header is a thousandth of the size.
void run_passes(llvm::Module& module, const char* pipeline) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  llvm::cantFail(llvm::unwrap(LLVMRunPasses(llvm::wrap(&module), pipeline, nullptr, options)));
  LLVMDisposePassBuilderOptions(options);
}

void ask_for_inlining(llvm::Function& function) {
  function.removeFnAttr(llvm::Attribute::NoInline);
  function.removeFnAttr(llvm::Attribute::OptimizeNone);
  function.addFnAttr(llvm::Attribute::AlwaysInline);
}

// Null unless constants settle an integer or a choice.
llvm::Value* decided_value(llvm::Instruction& instruction) {
  if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(&instruction)) {
    const auto* condition = llvm::dyn_cast<llvm::ConstantInt>(choice->getCondition());
    return condition != nullptr ? choice->getOperand(condition->isOne() ? 1 : 2) : nullptr;
  }
  if (!instruction.getType()->isIntegerTy() || llvm::isa<llvm::CallBase>(instruction)) return nullptr;
  return llvm::dyn_cast_or_null<llvm::ConstantInt>(
      llvm::ConstantFoldInstruction(&instruction, instruction.getModule()->getDataLayout()));
}

bool fold_decisions(llvm::Function& function) {
  bool changed = false;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    llvm::Value* value = decided_value(instruction);
    if (value == nullptr || value == &instruction) continue;
    instruction.replaceAllUsesWith(value);
    instruction.eraseFromParent();
    changed = true;
  }
  for (llvm::BasicBlock& block : function) changed = llvm::ConstantFoldTerminator(&block) || changed;
  return llvm::EliminateUnreachableBlocks(function) || changed;
}

}  // namespace

void flatten(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) ask_for_inlining(function);
  }
  // The inliner folds what it can see, so it goes first, while arguments still pass through memory.
  // The second SROA takes the variables whose addresses were kept in those of the first.
  run_passes(module, "always-inline,function(sroa,sroa)");
  for (llvm::Function& function : module) {
    while (!function.isDeclaration() && fold_decisions(function)) {
    }
  }
}

}  // namespace kautopsy::instrument
