// PoCL turns the code between barriers into loops over the work-items. Around a conditional barrier it can
// take a branch that parts the work-items for one that they agree on, and then all go the first one's way:
// - It copies what follows such a barrier once for each edge that leaves the barrier's part of the kernel. So
//   each branch needs a join of its own, which no optimiser can merge with the join around it.
// - It takes a block with nothing but a barrier and a branch for the branch that guards the next barrier. So
// a
//   block in which it finds or puts a barrier needs one more statement.
// That statement is KAUTOPSY_ANCHOR, which other drivers do not see. PoCL 7 has more such faults, but also a
// second method without them, to which KAUTOPSY_DECOY leads it.
#pragma once

#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

// The kernel's last parameter is the report.
void shape_flow_around_barriers(llvm::Function& kernel);

}  // namespace kautopsy::instrument
