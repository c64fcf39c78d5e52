// Matching two sequences without changing their order.
#pragma once

#include <functional>

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// Gives the pairs of positions with the highest sum of scores, in order. A score of 0 forbids a pair.
// Long sequences are taken a window at a time, so that time stays linear; the path may then not be the best.
void find_best_path(Both<size_t> sizes, const std::function<float(size_t, size_t)>& score,
                    const std::function<void(size_t, size_t)>& take);

// The most pairs whose second members rise.
std::vector<Both<Index>> longest_in_order(const std::vector<Both<Index>>& pairs);

}  // namespace kautopsy::analysis::comparing
