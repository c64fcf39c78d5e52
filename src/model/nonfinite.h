// The facts of a finding about NaN or infinity. Enumerators are stored in runs: append only.
#pragma once

#include "model/tensor.h"

namespace kautopsy {

// How a value that is not finite came to be in memory.
enum class Source : uint8_t {
  unknown,
  computed,       // by a launch, from no such value
  spread,         // by a launch, from such a value in its inputs
  constant,       // of the kernel's source
  scalar,         // an argument
  reinterpreted,  // the bits of another type
  upload,         // from the host, by a transfer or when the memory was made
  fill,
  unwritten,     // it is what the memory happened to hold
  uninspected,   // written while nobody looked
  overflow,      // the device signalled it
  rewritten,     // perhaps by a launch, over the same value
  poison,        // the mark of fresh memory under --poison
  received,      // from another process
  loss_scaling,  // an overflow that the program expects, and skips
  handed_over,   // in shared memory, as a worker hands over a batch
};

// A value that was in a launch's inputs, and where it entered.
struct Ancestor {
  std::string tensor;
  Special value = Special::nan;
  Source source = Source::unknown;
  Id task = 0;
  Id allocation = 0;  // if no task is to blame: the memory, whose making then is
  std::optional<uint64_t> first_index;
};

// The largest magnitude in an operator's outputs at one time.
struct Magnitude {
  uint64_t step = 0;
  uint64_t launch = 0;
  double largest = 0;
};

// What an elementwise launch has made one number from: an element of a tensor, or a scalar.
struct Ingredient {
  std::string name;
  double value = 0;
};

struct Nonfinite {
  Special value = Special::nan;
  Source source = Source::unknown;
  std::string tensor;
  std::optional<uint64_t> first_index;  // of the elements in row-major order
  uint64_t count = 0;
  std::vector<Tensor> tensors;
  std::vector<Ancestor> ancestors;
  bool was_in_input = false;            // the launch only met the value
  std::vector<Magnitude> history;       // of earlier launches from the same place
  std::vector<Ingredient> ingredients;  // of the first such value, in the order of the parameters
  std::optional<double> lost_epsilon;   // was meant to keep an input from 0, and is 0 in its type
};

// A later launch that made such values from those of an incident.
struct Consequence {
  Id incident = 0;
  Id task = 0;
  std::string tensor;
  Special value = Special::nan;
  uint64_t count = 0;
};

}  // namespace kautopsy
