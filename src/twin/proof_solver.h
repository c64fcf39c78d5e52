#pragma once

#include <vector>

#include "twin/range.h"
#include "twin/twin.h"

namespace kautopsy {

// The range of each step in that launch, or in any launch if there is none.
std::vector<Range> solve(const Proof& proof, const LaunchFacts* launch);

// Whether the indices and widths are such that solve() can run.
bool is_well_formed(const Proof& proof);

}  // namespace kautopsy
