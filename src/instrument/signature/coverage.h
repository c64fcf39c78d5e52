#pragma once

#include <optional>

#include "instrument/signature/element.h"
#include "instrument/signature/memory_use.h"
#include "model/signature.h"

namespace kautopsy::instrument {

// Nothing unless every way through the kernel writes all of the work-item's own element.
std::optional<Coverage> coverage_of(const llvm::Argument& parameter, const Element& element,
                                    const MemoryUse& memory);

}  // namespace kautopsy::instrument
