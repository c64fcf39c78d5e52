// What a dump may ask of us. docs/reference/import.md states these.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/sizes.h"

namespace kautopsy::importers {

constexpr size_t max_folder_depth = 32;
constexpr size_t max_header_size = 16 * mebibyte;
constexpr size_t max_pickle_steps = 100'000;
constexpr size_t max_values_of_launch = 4096;
constexpr size_t max_axes = 24;
constexpr size_t max_name_size = 1024;
// Strides of 0 can repeat a few stored elements without end.
constexpr uint64_t max_repeated_elements = uint64_t{1} << 26;

inline std::string clipped(std::string_view name) { return std::string(name.substr(0, max_name_size)); }

}  // namespace kautopsy::importers
