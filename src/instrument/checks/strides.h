// How integers move from one round of a loop to the next, as values that are computed before the loop.
#pragma once

#include <llvm/Analysis/LoopInfo.h>

#include <optional>

#include "instrument/checks/support_calls.h"

namespace kautopsy::instrument {

// start + step * round, in the value's own width and with its overflow.
struct Stride {
  llvm::Value* start;
  llvm::Value* step;
};

// What it says holds only where premise() does. What goes unused is left for the optimiser to drop.
class LoopStrides {
 public:
  // The loop must have a preheader and one latch.
  LoopStrides(llvm::Loop& loop, const llvm::DominatorTree& dominators);

  Builder& builder() { return builder_; }
  // Null if no test limits the loop. Otherwise an i64 below 2^31.
  llvm::Value* last_round_of(const llvm::BasicBlock& block);
  std::optional<Stride> stride_of(llvm::Value* value, llvm::Value* last_round);
  // Moves it out of the loop if so.
  bool is_invariant(llvm::Value* value);
  // For an i64 whose step is small enough not to overflow.
  llvm::Value* at_round(const Stride& stride, llvm::Value* round);

  void require(llvm::Value* condition) { premise_ = builder_.CreateAnd(condition, premise_); }
  // Of the last round, and of all else since this was last asked for.
  llvm::Value* take_premise() { return std::exchange(premise_, count_premise_); }

 private:
  std::optional<Stride> counter_stride(llvm::PHINode& counter);
  std::optional<Stride> operation_stride(llvm::BinaryOperator& operation, llvm::Value* last_round);
  Stride widened(const Stride& stride, bool is_signed, llvm::Value* last_round);
  bool count_by(llvm::BranchInst& exit);

  llvm::Loop* loop_;
  const llvm::DominatorTree* dominators_;
  Builder builder_;
  llvm::Value* premise_;
  llvm::Value* count_premise_;
  llvm::Value* last_passed_ = nullptr;  // the last round in which the test lets the loop go on
  llvm::BasicBlock* test_ = nullptr;
  size_t visits_ = 0;
};

}  // namespace kautopsy::instrument
