#include "model/dtype.h"

#include <array>

namespace kautopsy {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr auto dtype_table = std::to_array<Traits>({{"", 0},
                                                    {"int8", 1},
                                                    {"uint8", 1},
                                                    {"int16", 2},
                                                    {"uint16", 2},
                                                    {"int32", 4},
                                                    {"uint32", 4},
                                                    {"int64", 8},
                                                    {"uint64", 8},
                                                    {"float16", 2},
                                                    {"float32", 4},
                                                    {"float64", 8},
                                                    {"bool", 1},
                                                    {"bfloat16", 2},
                                                    {"complex64", 8},
                                                    {"complex128", 16},
                                                    {"float8_e4m3fn", 1},
                                                    {"float8_e4m3fnuz", 1},
                                                    {"float8_e5m2", 1},
                                                    {"float8_e5m2fnuz", 1},
                                                    {"float8_e8m0fnu", 1}});

const Traits& traits_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return dtype_table.at(index < dtype_table.size() ? index : 0);
}

}  // namespace

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }

size_t size_of(DType dtype) { return traits_of(dtype).size; }

bool is_floating(DType dtype) {
  return name_of(dtype).find("float") != std::string_view::npos || part_of(dtype) != dtype;
}

DType part_of(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

}  // namespace kautopsy
