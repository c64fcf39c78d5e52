#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

// The values inside loops on which it depends whether those end.
llvm::DenseSet<const llvm::Value*> values_that_end_loops(llvm::Function& kernel);

}  // namespace kautopsy::instrument
