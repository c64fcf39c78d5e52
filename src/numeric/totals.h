#pragma once

#include <limits>

#include "model/tensor.h"
#include "numeric/exact_sum.h"

namespace kautopsy::numeric {

// What a scan gathers. It is the same in whatever order its parts are added.
// Its functions need the default floating-point environment.
struct Totals {
  void add_extremes(double lowest, double highest);
  void add_exact_extremes(__int128_t lowest, __int128_t highest);
  // Slow, and exact for every value. It leaves `count` to the caller.
  void add_number(double value);
  void add(const Totals& other);
  // Inlined, the arithmetic of these two could move out of the caller's DefaultArithmetic.
  [[gnu::noinline]] void add(const Statistics& part);
  [[gnu::noinline]] Statistics statistics() const;

  uint64_t count = 0;
  uint64_t nan = 0;
  uint64_t posinf = 0;
  uint64_t neginf = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  __int128_t exact_min = UINT64_MAX;
  __int128_t exact_max = INT64_MIN;
  bool has_exact_extremes = true;  // all so far were 64-bit integers
  ExactSum sum;
  ExactSum squares;
};

}  // namespace kautopsy::numeric
