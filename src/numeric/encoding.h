// What the bits of the floating-point types mean.
#pragma once

#include <array>
#include <cstdint>

#include "model/dtype.h"

namespace kautopsy::numeric {

// A number is not finite if (bits & mask) == pattern. It is then infinite if the type has infinities
// and no other bit but the sign is set.
struct Encoding {
  uint64_t mask = 0;  // 0 if all numbers are finite
  uint64_t pattern = 0;
  uint64_t sign = 0;
  bool has_infinity = false;
};

Encoding encoding_of(DType dtype);

// The value of each byte, for a float8 type.
const std::array<float, 256>& float8_values(DType dtype);

}  // namespace kautopsy::numeric
