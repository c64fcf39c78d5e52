// The tensors and scalars of two matched launches, side by side.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// Of slots. A tensor that only one launch has stands beside `none`.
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
  double noise = 0;  // in those that only follow a tensor's noise
  double error = 0;  // the largest in the others
  bool has_other_axis = false;
  bool are_all_real = true;
  bool has_dropout = false;
};

// A relative difference up to `noise` is none.
ScalarDifferences compare_scalars(const Tables& tables, Both<Index> entries, double noise);

}  // namespace kautopsy::analysis::comparing
