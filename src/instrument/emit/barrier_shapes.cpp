#include "instrument/emit/barrier_shapes.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "instrument/checks/support_calls.h"

namespace kautopsy::instrument {
namespace {

using BlockList = llvm::SmallVector<llvm::BasicBlock*>;

// Those of the join's predecessors that belong to the innermost branch; none if all do.
BlockList innermost_arms(llvm::BasicBlock& join, const llvm::DominatorTree& dominators) {
  const llvm::SmallSetVector<llvm::BasicBlock*, 8> ways(llvm::pred_begin(&join), llvm::pred_end(&join));
  if (ways.size() < 3) return {};
  llvm::DenseMap<const llvm::DomTreeNode*, BlockList> below;
  const llvm::DomTreeNode* fork = nullptr;
  for (llvm::BasicBlock* way : ways) {
    for (const llvm::DomTreeNode* node = dominators.getNode(way); node != nullptr; node = node->getIDom()) {
      below[node].push_back(way);
      if (below[node].size() > 1 && (fork == nullptr || node->getLevel() > fork->getLevel())) fork = node;
      if (node == dominators.getNode(&join)->getIDom()) break;
    }
  }
  return below[fork].size() < ways.size() ? below[fork] : BlockList();
}

// The votes' macros have barriers in them.
bool has_barrier_in_it(const llvm::Instruction& instruction) {
  return waits_for_others(instruction) || builtin_name(instruction).contains("_VOTE");
}

class Shaper {
 public:
  explicit Shaper(llvm::Function& kernel) : kernel_(&kernel), dominators_(kernel), loops_(dominators_) {
    for (llvm::BasicBlock& block : kernel) {
      if (llvm::none_of(block, has_barrier_in_it)) continue;
      barriers_.push_back(&block);
      for (llvm::Loop* loop = loops_.getLoopFor(&block); loop != nullptr; loop = loop->getParentLoop())
        barrier_loops_.insert(loop);
    }
  }

  void shape() {
    if (barriers_.empty()) return;
    const llvm::PostDominatorTree exits(*kernel_);
    if (llvm::any_of(barriers_, [&](const llvm::BasicBlock* block) { return is_guarded(block, exits); })) {
      Builder builder(&*kernel_->getEntryBlock().getFirstInsertionPt());
      call_builtin(builder, "KAUTOPSY_DECOY", builder.getVoidTy(), {std::prev(kernel_->arg_end())});
    }
    find_starts();
    separate_joins();
    for (llvm::BasicBlock& block : *kernel_) {
      if (starts_.contains(&block) || is_inner_join(block)) anchor_before(*block.getFirstInsertionPt());
      for (llvm::Instruction& instruction : block) {
        if (has_barrier_in_it(instruction)) anchor_before(*instruction.getNextNode());
      }
    }
  }

 private:
  // By a condition other than those of its loops.
  bool is_guarded(const llvm::BasicBlock* block, const llvm::PostDominatorTree& exits) const {
    for (const llvm::Loop* loop = loops_.getLoopFor(block); loop != nullptr; loop = loop->getParentLoop()) {
      if (loop->getLoopLatch() == nullptr || !dominators_.dominates(block, loop->getLoopLatch())) return true;
      block = loop->getHeader();
    }
    return !exits.dominates(block, &kernel_->getEntryBlock());
  }

  // The arms that have a barrier, and all that may be the first block in or behind a loop with one.
  void find_starts() {
    for (const llvm::BasicBlock* block : barriers_) {
      for (const llvm::DomTreeNode* node = dominators_.getNode(block); node != nullptr;
           node = node->getIDom()) {
        if (node->getBlock()->hasNPredecessors(1)) starts_.insert(node->getBlock());
      }
    }
    for (const llvm::Loop* loop : barrier_loops_) {
      starts_.insert(loop->getHeader());
      BlockList exiting;
      loop->getExitingBlocks(exiting);
      for (const llvm::BasicBlock* block : exiting)
        starts_.insert(llvm::succ_begin(block), llvm::succ_end(block));
    }
  }

  // A loop without barriers is never split, and an anchor would only slow it.
  bool may_be_split(const llvm::BasicBlock& block) const {
    const llvm::Loop* loop = loops_.getLoopFor(&block);
    return loop == nullptr || barrier_loops_.contains(loop);
  }

  void separate_joins() {
    for (llvm::BasicBlock* join : BlockList(llvm::make_pointer_range(*kernel_))) {
      if (!may_be_split(*join) || loops_.isLoopHeader(join)) continue;
      for (BlockList arms; !(arms = innermost_arms(*join, dominators_)).empty();)
        llvm::SplitBlockPredecessors(join, arms, "", &dominators_, &loops_);
    }
  }

  bool is_inner_join(const llvm::BasicBlock& block) const {
    const llvm::BasicBlock* next = block.getSingleSuccessor();
    return block.hasNPredecessorsOrMore(2) && next != nullptr && next->hasNPredecessorsOrMore(2) &&
           may_be_split(*next);
  }

  void anchor_before(llvm::Instruction& place) {
    Builder builder(&place);
    call_builtin(builder, "KAUTOPSY_ANCHOR", builder.getVoidTy(), {builder.getInt32(anchors_++)});
  }

  llvm::Function* kernel_;
  llvm::DominatorTree dominators_;
  llvm::LoopInfo loops_;
  BlockList barriers_;
  llvm::DenseSet<const llvm::Loop*> barrier_loops_;
  llvm::DenseSet<const llvm::BasicBlock*> starts_;
  uint32_t anchors_ = 0;
};

}  // namespace

void shape_flow_around_barriers(llvm::Function& kernel) { Shaper(kernel).shape(); }

}  // namespace kautopsy::instrument
