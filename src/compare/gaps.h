// How far apart two values are, by the best evidence that the runs have.
#pragma once

#include "compare/value_reader.h"

namespace kautopsy::analysis::comparing {

struct Gap {
  Basis basis = Basis::nothing;
  bool is_identical = false;
  bool has_other_bits = false;        // for certain
  bool has_other_statistics = false;  // of one tool, so that equal bits would have given equal ones
  bool is_reordered = false;
  bool has_other_specials = false;  // only one has NaN, or +Inf
  bool is_masked = false;           // a huge negative number stands for -Inf, and is left out
  double error = 0;                 // relative to `scale`
  double peak_error = 0;            // the largest, relative to the largest number
  double scale = 0;                 // the larger root mean square
  // The size of unbiased errors, as estimated from the moments. It may be too small by chance.
  double scatter = std::numeric_limits<double>::infinity();
  std::optional<numeric::Distance> distance;

  // For --exact, where any difference counts.
  void count_every_bit();
};

// Such as -1e9, or the lowest number of a type.
bool is_mask_value(double number);

Gap gap_in_statistics(const Value& a, const Value& b);

// Reads saved tensors in constant memory.
class GapMeter {
 public:
  // A tensor that cannot be read is listed, and its statistics stand in.
  GapMeter(std::vector<Unchecked>& unchecked, std::function<void()> on_piece)
      : unchecked_(unchecked), on_piece_(std::move(on_piece)) {}

  Gap measure(const Tables& tables, Both<Index> values);

 private:
  numeric::Distance distance_between(const Tables& tables, Both<const Value*> values);

  std::vector<Unchecked>& unchecked_;
  std::function<void()> on_piece_;
  Both<ValueReader> readers_;
};

}  // namespace kautopsy::analysis::comparing
