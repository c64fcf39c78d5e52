#pragma once

#include <cstdint>

namespace kautopsy {

constexpr uint64_t kibibyte = 1024;
constexpr uint64_t mebibyte = 1024 * kibibyte;
constexpr uint64_t gibibyte = 1024 * mebibyte;

}  // namespace kautopsy
