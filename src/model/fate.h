// What is learnt about a value that is not finite after its incident is written. Stored in runs: append only.
#pragma once

#include "model/nonfinite.h"

namespace kautopsy {

enum class Destination : uint8_t {
  unknown,
  discarded,  // each copy of it, so far
  absorbed,   // by a launch whose results are finite, and may be wrong
  loss,
  gradient,
  weight,
  host,
  other_process,
};

constexpr bool is_in_training(Destination destination) {
  return destination >= Destination::loss && destination <= Destination::weight;
}

// A later one replaces an earlier one.
struct Fate {
  Id incident = 0;
  Destination destination = Destination::unknown;
  Id task = 0;
};

// What happened when the inputs of a compiled region were run through its operators, one by one.
struct Rerun {
  Id incident = 0;
  std::string problem;  // why that could not be done
  std::string op;       // which made the value; empty if all results were finite
  std::string node;     // the autograd node that it belongs to
  Id stack = 0;
  Nonfinite facts;
};

}  // namespace kautopsy
