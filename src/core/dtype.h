#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kautopsy {

// The values are stored in runs: append only.
enum class DType : uint8_t {
  unknown,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
};

// NumPy's name; empty for an unknown type.
std::string_view name_of(DType dtype);

// Bytes in one element; 0 for an unknown type.
size_t size_of(DType dtype);

}  // namespace kautopsy
