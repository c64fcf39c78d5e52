// Clang gives `long long` 128 bits in OpenCL C, where other compilers give it 64. It comes in through
// literals such as 1ULL, and almost always only its low 64 bits matter.
#pragma once

#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

// Computes in 64 bits if that gives the same results everywhere in the function, and otherwise changes
// nothing.
void narrow_long_longs(llvm::Function& function);

}  // namespace kautopsy::instrument
