// What a comparison has left out, and what would settle the rest.
#pragma once

#include "compare/alignment.h"
#include "compare/judge.h"

namespace kautopsy::analysis::comparing {

// A table is null for a process without a partner.
std::vector<Tables> pair_processes(Both<std::vector<LaunchTable>>& tables);

// Steps that only one run has, and ends whose results nothing has checked.
void list_uncovered(const Tables& tables, const Alignment& alignment, std::vector<Unchecked>& unchecked);

std::optional<Rerecording> rerecording_for(const Comparison& comparison);

}  // namespace kautopsy::analysis::comparing
