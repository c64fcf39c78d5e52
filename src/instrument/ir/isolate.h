#pragma once

#include <llvm/IR/Module.h>

namespace kautopsy::instrument {

// Leaves the kernel as the module's only function, with all calls inlined and plain variables turned into
// values. Unlike an optimiser, this keeps every access that can be reached, even a wrong or useless one.
// A variable that was never set reads as `freeze poison`. Throws Unsupported.
void isolate(llvm::Function& kernel);

// Drops the branches that constants decide, and joins the blocks that are left.
void fold_branches(llvm::Function& function);

// `pipeline` is as for `opt -passes`.
void run_pipeline(llvm::Module& module, const char* pipeline);

}  // namespace kautopsy::instrument
