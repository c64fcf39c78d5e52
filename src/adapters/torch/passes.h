// In a process without an optimizer, each forward pass of a model under generate() is a step.
#pragma once

#include <atomic>

#include "torch/sites.h"

namespace kautopsy::pytorch {

// Whether a pass has had a step other than 0, and that still holds.
inline std::atomic<bool> has_counted_passes;

// Whether count_passes() needs to see an operator from this site.
inline bool concerns_passes(const Site* site) {
  return (site != nullptr && site->is_generating) || has_counted_passes.load(std::memory_order_relaxed);
}

// Returns whether this operator begins a step.
bool count_passes(const Site* site);

// For a process that has steps of its own after all. What it has done so far was step 0.
void stop_counting_passes();

}  // namespace kautopsy::pytorch
