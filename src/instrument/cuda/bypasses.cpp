// A thread that has exited is not waited for. That is meant if it has returned early, and not if it has gone
// round the barrier to the work behind it. So the checked form tells where such paths join.
#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>

#include "instrument/cuda/forms.h"

namespace kautopsy::instrument::cuda {
namespace {

bool leads_to_a_write(llvm::BasicBlock* start) {
  return llvm::any_of(llvm::depth_first(start), [](const llvm::BasicBlock* block) {
    return llvm::any_of(*block, [](const llvm::Instruction& instruction) {
      return llvm::is_contained({"store", "update", "copy", "fill"}, simulator_entry(instruction));
    });
  });
}

}  // namespace

void note_bypasses(llvm::Function& function, ArrayRef<llvm::CallInst*> barriers) {
  if (barriers.empty()) return;
  const llvm::DominatorTree before(function);
  const llvm::PostDominatorTree after(function);
  for (llvm::CallInst* barrier : barriers) {
    llvm::SmallPtrSet<llvm::BasicBlock*, 4> joins;
    for (const auto* fork = before.getNode(barrier->getParent())->getIDom(); fork != nullptr;
         fork = fork->getIDom()) {
      llvm::BasicBlock* join = after.findNearestCommonDominator(fork->getBlock(), barrier->getParent());
      if (join == nullptr || join == barrier->getParent() || before.dominates(join, barrier->getParent()))
        continue;
      if (joins.insert(join).second && leads_to_a_write(join)) {
        Emitter emit(join, join->getFirstInsertionPt());
        emit.ask("bypass", emit.getVoidTy(), barrier->getArgOperand(0));
      }
    }
  }
}

}  // namespace kautopsy::instrument::cuda
