// The tensors and scalars of two matched launches, side by side.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// Pairs of slots. A tensor that only one launch has is paired with `none`.
struct Pairing {
  std::vector<Both<Index>> inputs;
  std::vector<Both<Index>> outputs;
  bool is_same_operator = true;
  bool has_other_shapes = false;
  std::optional<Both<DType>> other_dtypes;
  double unit = 0;  // of the coarsest type
};

Pairing pair_slots(const LaunchPattern& a, const LaunchPattern& b);

struct ScalarDifferences {
  std::vector<ArgumentPair> arguments;
  double noise = 0;  // the largest difference that the tensors' rounding explains
  double error = 0;  // the largest of the other differences
  bool has_other_axis = false;
  double constant_error = 0;  // the largest in a real number that the type does not dictate, such as a scale
  bool are_all_real = true;
  bool has_dropout = false;
};

// Relative differences up to `noise` are taken for rounding.
ScalarDifferences compare_scalars(const Tables& tables, Both<Index> entries, double noise);

}  // namespace kautopsy::analysis::comparing
