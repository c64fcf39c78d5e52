// What inspection learns of a launch's data. Enumerators are stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/task.h"

namespace kautopsy {

// The values that are not finite.
enum class Special : uint8_t { nan, posinf, neginf };

// The moments cover the finite elements, and are 0 if there is none. A complex number counts as two elements.
struct Statistics {
  uint64_t count = 0;
  uint64_t nan = 0;
  uint64_t posinf = 0;
  uint64_t neginf = 0;
  double min = 0;
  double max = 0;
  double mean = 0;
  double l2 = 0;
  // The bits of the extremes of 64-bit integers, which a double would round.
  std::optional<uint64_t> exact_min;
  std::optional<uint64_t> exact_max;

  uint64_t nonfinite() const { return nan + posinf + neginf; }
  uint64_t finite() const { return count - nonfinite(); }
};

// A tensor at one moment.
struct Contents {
  std::optional<Statistics> statistics;
  std::string hash;            // of the elements, packed in row-major order
  bool is_saved = false;       // those bytes are among the process's tensors, under the hash
  bool is_unfinished = false;  // only a first part arrived, and all here is about that part
  std::string problem;         // why something that was asked for is missing
  // From the extremes and sums in float32. A count only says "some" with 1, and a NaN may hide infinities.
  bool is_rough = false;
  bool is_recalled = false;  // it was not read again since a launch wrote it
};

enum class Role : uint8_t { inout, input, output, workspace, parameter };

struct Tensor {
  std::string name;
  Role role = Role::inout;
  DType dtype = DType::unknown;
  std::vector<uint64_t> shape;
  std::vector<int64_t> strides;  // in elements; empty if it is packed
  std::string layout;
  std::optional<Contents> before;
  std::optional<Contents> after;
  uint64_t address = 0;                  // on the device, where a runtime tells it
  std::optional<uint32_t> address_word;  // the word of the argument block that holds the address
  std::string label;                     // what the program calls it, such as a parameter's name
};

// It repeats the task, whose own record ages out.
struct Inspection {
  Task task;
  std::vector<Tensor> tensors;
};

}  // namespace kautopsy
