// Follows each floating-point number that a kernel stores back to where it came from.
#pragma once

#include <llvm/IR/Dominators.h>

#include <span>

#include "instrument/signature/element.h"
#include "instrument/signature/memory_use.h"
#include "model/signature.h"

namespace kautopsy::instrument {

// `elements` are those of all the kernel's parameters.
Carried carried_to(const llvm::Argument& parameter, std::span<const Element> elements,
                   const MemoryUse& memory, const llvm::DominatorTree& dominators);

}  // namespace kautopsy::instrument
