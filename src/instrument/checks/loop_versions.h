#pragma once

#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

// Gives inner loops a second version without the checks whose addresses move in a straight line. It runs if
// those pass in the first and the last round, and the driver can vectorise it.
void add_unchecked_loop_versions(llvm::Function& kernel);

}  // namespace kautopsy::instrument
