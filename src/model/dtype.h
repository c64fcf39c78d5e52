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
  boolean,
  bfloat16,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
};

// NumPy's name; empty for an unknown type.
std::string_view name_of(DType dtype);

// Bytes in one element; 0 for an unknown type.
size_t size_of(DType dtype);

// Whether it has values that are not finite.
bool is_floating(DType dtype);

// The type of a complex number's two halves; any other type itself.
DType part_of(DType dtype);

}  // namespace kautopsy
