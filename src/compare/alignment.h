// Which launch of B stands for which of A.
#pragma once

#include "compare/passes.h"

namespace kautopsy::analysis::comparing {

// How much of their tensors two launches have in common.
enum class Overlap : uint8_t {
  whole,
  positions,
  rows,
  rows_combined,  // of the inputs, into results that are about all rows
};

struct Alignment {
  Both<std::vector<Index>> partners;  // for each entry
  // For each of A's entries: the match is a guess, which stands only if the results agree.
  std::vector<bool> is_tentative;
  std::vector<Overlap> overlaps;  // for each of A's entries
};

// Whether some step has the same number in both.
bool share_steps(const Tables& tables);

// It changes the tables: it marks the values that both runs have, renames fused operators after their
// originals, and drops the modules that only one run has. Apart from sorting, its time is linear.
// If there are passes, it aligns those instead of the steps.
Alignment align(const Tables& tables, std::span<const Pass> passes,
                const std::function<void(uint64_t)>& advance);

}  // namespace kautopsy::analysis::comparing
