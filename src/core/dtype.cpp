#include "core/dtype.h"

#include <array>

namespace kautopsy {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

constexpr auto traits = std::to_array<Traits>({{"", 0},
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
                                               {"float64", 8}});

const Traits& traits_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return traits.at(index < traits.size() ? index : 0);
}

}  // namespace

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }

size_t size_of(DType dtype) { return traits_of(dtype).size; }

}  // namespace kautopsy
