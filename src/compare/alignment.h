// Which launch of B stands for which of A.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

struct Alignment {
  Both<std::vector<Index>> partners;  // for each entry
  // For each of A's entries: the match is a guess, which stands only if the results agree.
  std::vector<bool> is_tentative;
};

// Whether some step has the same number in both.
bool share_steps(const Tables& tables);

// It changes the tables: it marks the values that both runs have, renames fused operators after their
// originals, and drops the modules that only one run has. Apart from sorting, its time is linear.
Alignment align(const Tables& tables, const std::function<void(uint64_t)>& advance);

}  // namespace kautopsy::analysis::comparing
