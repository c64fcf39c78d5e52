// Which launch of B stands for which of A.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

struct Alignment {
  Both<std::vector<Index>> partners;  // for each entry
  // For each of A's: only its result suggests the partner, so the pair stands only if that does agree.
  std::vector<bool> is_tentative;
};

// Whether some step has the same number in both.
bool share_steps(const Tables& tables);

// It sets `is_shared` in the values, and gives names that only one run has a common form.
// Takes time in proportion to the launches, but for sorting.
Alignment align(const Tables& tables, const std::function<void(uint64_t)>& advance);

}  // namespace kautopsy::analysis::comparing
