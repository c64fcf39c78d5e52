// The calls of a model in two runs whose inputs have other shapes, and how those inputs overlap.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// An axis that is longer in one run.
struct Stretch {
  ShapeCause cause = ShapeCause::rows;
  // It is read as these axes, which lets it keep every second row, or stand for several that were flattened.
  std::vector<Both<Cut>> factors;

  bool operator==(const Stretch&) const = default;
  uint64_t length(size_t side) const;
  // For an axis that is as much longer in one run as this one is, such as that of the keys in a cache.
  std::optional<Stretch> grown_to(Both<uint64_t> lengths) const;
};

Stretch even_stretch(uint64_t length);
Part part_in(size_t side, std::span<const Stretch> axes);
// The shorter one gets leading axes of length 1.
Both<std::vector<uint64_t>> shapes_of_one_rank(const Slot& a, const Slot& b);

struct Pass {
  Both<Index> begin{};
  Both<Index> end{};
  std::vector<Stretch> stretches;
};

struct Passes {
  std::vector<Pass> all;  // empty unless the inputs of some pass explain other shapes
  std::vector<ShapeNote> notes;
};

Passes passes_across_shapes(const Tables& tables);

}  // namespace kautopsy::analysis::comparing
