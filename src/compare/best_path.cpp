#include "compare/best_path.h"

#include <algorithm>

namespace kautopsy::analysis::comparing {
namespace {

constexpr size_t least_window = 32;
constexpr size_t largest_window = 512;

// Positions count from `start`.
std::vector<Both<size_t>> path_in_window(Both<size_t> start, Both<size_t> sizes,
                                         const std::function<float(size_t, size_t)>& score) {
  const size_t width = sizes[1] + 1;
  std::vector<float> best((sizes[0] + 1) * width);  // of all that follows a cell
  std::vector<bool> is_taken(best.size());
  for (size_t a = sizes[0]; a-- > 0;) {
    for (size_t b = sizes[1]; b-- > 0;) {
      const size_t cell = (a * width) + b;
      const float own = score(start[0] + a, start[1] + b);
      const float skipped = std::max(best[cell + width], best[cell + 1]);
      is_taken[cell] = own > 0 && own + best[cell + width + 1] >= skipped;
      best[cell] = is_taken[cell] ? own + best[cell + width + 1] : skipped;
    }
  }
  std::vector<Both<size_t>> path;
  for (size_t a = 0, b = 0; a < sizes[0] && b < sizes[1];) {
    const size_t cell = (a * width) + b;
    if (is_taken[cell]) {
      path.push_back({a++, b++});
    } else {
      ++(best[cell + width] >= best[cell + 1] ? a : b);
    }
  }
  return path;
}

}  // namespace

void find_best_path(Both<size_t> sizes, const std::function<float(size_t, size_t)>& score,
                    const std::function<void(size_t, size_t)>& take) {
  Both<size_t> start{};
  for (size_t window = least_window; start[0] < sizes[0] && start[1] < sizes[1];) {
    const Both<size_t> left{sizes[0] - start[0], sizes[1] - start[1]};
    const bool is_last = left[0] * left[1] <= largest_window * largest_window;
    const Both<size_t> seen =
        is_last ? left : Both<size_t>{std::min(left[0], window), std::min(left[1], window)};
    std::vector<Both<size_t>> path = path_in_window(start, seen, score);
    // Few matches suggest an insertion that is longer than the window.
    if (!is_last && 2 * path.size() < window && window < largest_window) {
      window *= 4;
      continue;
    }
    // The window's edge bends the path's second half.
    if (!is_last) path.resize((path.size() + 1) / 2);
    for (const auto& [a, b] : path) take(start[0] + a, start[1] + b);
    if (is_last) return;
    if (path.empty()) {
      const size_t longer = left[0] > left[1] ? 0 : 1;
      start.at(longer) += seen.at(longer);
      continue;
    }
    start = {start[0] + path.back()[0] + 1, start[1] + path.back()[1] + 1};
    if (4 * path.size() >= window) window = least_window;
  }
}

std::vector<Both<Index>> longest_in_order(const std::vector<Both<Index>>& pairs) {
  std::vector<Index> ends;  // of the best chain of each length
  std::vector<Index> previous(pairs.size(), none);
  for (Index index = 0; index < pairs.size(); ++index) {
    const auto second = [&](Index end) { return pairs[end][1]; };
    const auto place = ends.empty() || second(ends.back()) < second(index)
                           ? ends.end()
                           : std::ranges::lower_bound(ends, second(index), {}, second);
    if (place != ends.begin()) previous[index] = *(place - 1);
    if (place == ends.end()) {
      ends.push_back(index);
    } else {
      *place = index;
    }
  }
  std::vector<Both<Index>> chain(ends.size());
  for (Index index = ends.empty() ? none : ends.back(), at = static_cast<Index>(ends.size()); index != none;
       index = previous[index])
    chain[--at] = pairs[index];
  return chain;
}

}  // namespace kautopsy::analysis::comparing
