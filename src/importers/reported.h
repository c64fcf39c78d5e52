// Statistics that another tool took, in our terms.
#pragma once

#include <optional>

#include "model/tensor.h"

namespace kautopsy::importers {

// Its moments cover all elements, so one NaN spoils them.
struct Reported {
  std::optional<double> min;
  std::optional<double> max;
  std::optional<double> mean;
  std::optional<double> l2;
  std::optional<double> finite_min;
  std::optional<double> finite_max;
  std::optional<int64_t> exact_min;
  std::optional<int64_t> exact_max;
  std::optional<uint64_t> nan;
  std::optional<uint64_t> posinf;
  std::optional<uint64_t> neginf;
};

// Without statistics if nothing was reported. model/imported.h says how gaps are marked.
Contents contents_from(const Reported& reported, DType dtype, uint64_t elements);

}  // namespace kautopsy::importers
