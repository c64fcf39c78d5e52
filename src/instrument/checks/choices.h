// Questions about the values that PointerSources makes.
#pragma once

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/Value.h>

namespace kautopsy::instrument {

using SeenValues = llvm::SmallPtrSet<const llvm::Value*, 16>;

// Whether it holds for all the constants and other values that this is a choice among.
bool all_choices(const llvm::Value& value, SeenValues& seen,
                 llvm::function_ref<bool(const llvm::Value&)> holds);

bool is_multiple(const llvm::Value& offset, uint64_t unit, SeenValues& seen);

}  // namespace kautopsy::instrument
