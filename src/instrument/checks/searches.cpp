#include "instrument/checks/searches.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace kautopsy::instrument {

llvm::DenseSet<const llvm::Value*> values_that_end_loops(llvm::Function& kernel) {
  const llvm::DominatorTree dominators(kernel);
  const llvm::LoopInfo loops(dominators);
  llvm::DenseSet<const llvm::Value*> all;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    llvm::DenseSet<const llvm::Value*> seen;
    std::vector<const llvm::Value*> open;
    for (const llvm::BasicBlock* block : loop->blocks()) {
      if (loop->isLoopExiting(block)) open.push_back(block->getTerminator());
    }
    while (!open.empty()) {
      const auto* instruction = llvm::dyn_cast<llvm::Instruction>(open.back());
      open.pop_back();
      if (instruction == nullptr || !loop->contains(instruction) || !seen.insert(instruction).second)
        continue;
      open.insert(open.end(), instruction->value_op_begin(), instruction->value_op_end());
      // A merge also depends on the branch that chooses its input.
      if (llvm::isa<llvm::PHINode>(instruction))
        open.push_back(dominators[instruction->getParent()]->getIDom()->getBlock()->getTerminator());
    }
    all.insert(seen.begin(), seen.end());
  }
  return all;
}

}  // namespace kautopsy::instrument
