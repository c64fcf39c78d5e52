#pragma once

#include <llvm/IR/Module.h>

namespace kautopsy::instrument {

// Inlines every call, turns variables into values, and drops the branches that constants rule out.
// No floating-point operation is folded, so a constant in the result is one in the source.
void flatten(llvm::Module& module);

}  // namespace kautopsy::instrument
