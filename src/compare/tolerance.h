// How much of an output's error the operator's rounding and its inputs' errors can explain.
#pragma once

#include <limits>

#include "compare/gaps.h"

namespace kautopsy::analysis::comparing {

constexpr double unbounded = std::numeric_limits<double>::infinity();
// Stands for a difference that is too small to measure.
constexpr double least_error = 1e-30;
// Beyond this, noise cannot be told from a mistake.
constexpr double drift_limit = 0.25;

// With a tolerance below this, statistics still show a mistake of one percent.
constexpr double sharp_tolerance = 3e-3;

using numeric::unit_of;
inline bool is_narrow(double unit) { return unit > 1e-5; }
// The error that a simple operator may add, if its coarsest type has this unit.
double rounding_error(double unit);

// An input, with the error that it brings and that nobody is to blame for.
struct Operand {
  const Value* value = nullptr;
  double noise = 0;
  Index item = none;
};

struct Tolerance {
  double expected = 0;     // an error up to this is rounding
  double conceivable = 0;  // an error beyond this is a mistake
  double carried = 0;      // a fair guess at the error, where it cannot be measured
};

struct Operation {
  Kind kind = Kind::general;
  bool is_forward = true;
  double unit = 0;          // of its coarsest type
  double other_noise = 0;   // in scalars, and in inputs that were not recorded
  double least = 0;         // the user's tolerance
  double recent_noise = 0;  // the largest of the last few results
  double hidden_size = 0;   // of gradients that were not recorded, which may have cancelled
  std::span<const Operand> operands;
};

Tolerance tolerance_of(const Operation& operation, const Gap& gap, Both<const Value*> outputs);

// For an input that no matched launch has made, after launches with this much noise.
Tolerance tolerance_after(double noise, double unit, double least);

}  // namespace kautopsy::analysis::comparing
