#pragma once

#include <span>

#include "instrument/checks/pointer_sources.h"
#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

// Makes each site test its access, and record and skip a bad one. Sites are numbered in this order,
// and those of members come last.
// `origins` must be finished, and know all their pointers.
void add_memory_checks(TwinFrame& frame, std::span<const Site> sites, PointerSources& origins);

}  // namespace kautopsy::instrument
