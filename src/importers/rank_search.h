// Tells the rank that made a non-finite value from those that only received it.
#pragma once

#include <span>

#include "importers/nonfinite_tracker.h"

namespace kautopsy::importers {

// For the processes of one job, once all are read.
void explain_across_ranks(std::span<NonfiniteTracker* const> ranks);

}  // namespace kautopsy::importers
