#include "instrument/checks/loop_versions.h"

#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "instrument/checks/strides.h"

namespace kautopsy::instrument {
namespace {

// Below this, testing the ends costs as much as testing each round.
constexpr uint64_t fewest_rounds = 4;

// Null unless the check's position moves in a straight line.
llvm::Value* passes_throughout(LoopStrides& strides, llvm::CallBase& check) {
  llvm::Value* last_round = strides.last_round_of(*check.getParent());
  const auto* known = llvm::dyn_cast_or_null<llvm::ConstantInt>(last_round);
  if (last_round == nullptr || (known != nullptr && known->getZExtValue() + 1 < fewest_rounds))
    return nullptr;
  llvm::Value* limit = check.getArgOperand(2);
  const std::optional<Stride> position =
      strides.is_invariant(limit) ? strides.stride_of(check.getArgOperand(1), last_round) : std::nullopt;
  Builder& builder = strides.builder();
  if (position) {
    strides.require(builder.CreateICmpULT(position->start, limit));
    strides.require(builder.CreateICmpULT(strides.at_round(*position, last_round), limit));
  }
  llvm::Value* premise = strides.take_premise();
  if (!position) return nullptr;
  llvm::Value* is_checked =
      call_builtin(builder, checks_function, builder.getInt1Ty(), {check.getArgOperand(0)});
  return builder.CreateSelect(is_checked, premise, builder.getTrue());
}

// Nothing if the work-items must all take the same version.
std::vector<llvm::CallBase*> checks_in(const llvm::Loop& loop) {
  std::vector<llvm::CallBase*> checks;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& instruction : *block) {
      if (waits_for_others(instruction)) return {};
      auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call != nullptr && call->arg_size() == 3 && is_call_to(*call, checks_function))
        checks.push_back(call);
    }
  }
  return checks;
}

// The loop is in LCSSA form, so only its exits' merges need to hear of the copy.
void add_copy(llvm::Loop& loop, llvm::Value* takes_copy, llvm::ArrayRef<llvm::CallBase*> dropped) {
  llvm::BasicBlock* before = loop.getLoopPreheader();
  llvm::ValueToValueMapTy copies;
  llvm::SmallVector<llvm::BasicBlock*> blocks;
  for (llvm::BasicBlock* block : loop.blocks())
    copies[block] = blocks.emplace_back(llvm::CloneBasicBlock(block, copies, "", before->getParent()));
  llvm::remapInstructionsInBlocks(blocks, copies);

  llvm::SmallVector<llvm::BasicBlock*> exits;
  loop.getUniqueExitBlocks(exits);
  for (llvm::BasicBlock* exit : exits) {
    for (llvm::PHINode& merge : exit->phis()) {
      for (const unsigned index : llvm::seq(merge.getNumIncomingValues())) {
        if (!loop.contains(merge.getIncomingBlock(index))) continue;
        llvm::Value* copy = copies.lookup(merge.getIncomingValue(index));
        merge.addIncoming(copy != nullptr ? copy : merge.getIncomingValue(index),
                          llvm::cast<llvm::BasicBlock>(copies[merge.getIncomingBlock(index)]));
      }
    }
  }
  before->getTerminator()->eraseFromParent();
  Builder(before).CreateCondBr(takes_copy, blocks.front(), loop.getHeader());
  for (llvm::CallBase* check : dropped) {
    auto* copy = llvm::cast<llvm::Instruction>(copies[check]);
    copy->replaceAllUsesWith(llvm::ConstantInt::getFalse(copy->getType()));
    copy->eraseFromParent();
  }
}

struct Versioning {
  llvm::Loop* loop;
  llvm::Value* is_safe;
  std::vector<llvm::CallBase*> dropped;
};

Versioning plan_versions(llvm::Loop& loop, const llvm::DominatorTree& dominators) {
  const std::vector<llvm::CallBase*> checks = checks_in(loop);
  if (checks.empty() || loop.getLoopPreheader() == nullptr || loop.getLoopLatch() == nullptr) return {};
  LoopStrides strides(loop, dominators);
  Versioning plan{&loop, strides.builder().getTrue()};
  for (llvm::CallBase* check : checks) {
    llvm::Value* passes = passes_throughout(strides, *check);
    if (passes == nullptr) continue;
    plan.is_safe = strides.builder().CreateAnd(passes, plan.is_safe);
    plan.dropped.push_back(check);
  }
  return plan;
}

}  // namespace

// All are planned first, while the dominators are right.
void add_unchecked_loop_versions(llvm::Function& kernel) {
  for (llvm::Function& function : *kernel.getParent()) {
    // So that a stride may be asked for before the loop.
    const auto asks_for_a_size = [](const llvm::User* call) {
      return builtin_name(*call).starts_with("get_");
    };
    if (function.doesNotAccessMemory() && llvm::any_of(function.users(), asks_for_a_size))
      function.setSpeculatable();
  }
  llvm::DominatorTree dominators(kernel);
  llvm::LoopInfo loops(dominators);
  std::vector<Versioning> plans;
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (!loop->isInnermost()) continue;
    if (loop->getLoopPreheader() == nullptr)
      llvm::InsertPreheaderForLoop(loop, &dominators, &loops, nullptr, false);
    if (Versioning plan = plan_versions(*loop, dominators); !plan.dropped.empty())
      plans.push_back(std::move(plan));
  }
  for (const Versioning& plan : plans) llvm::formLCSSA(*plan.loop, dominators, &loops, nullptr);
  for (const Versioning& plan : plans) add_copy(*plan.loop, plan.is_safe, plan.dropped);
}

}  // namespace kautopsy::instrument
