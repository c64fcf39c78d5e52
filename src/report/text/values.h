#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "model/definitions.h"

namespace kautopsy::report {

using Number = std::variant<int64_t, uint64_t, float, double>;

// One number for each lane; none if the type is unknown or does not fit the bytes.
std::vector<Number> decode_value(const Parameter& parameter, std::string_view bytes);

std::string hex_bytes(std::string_view bytes);

// "3", "(1, 2.5)", or the bytes of a type that is not built in.
std::string value_text(const Parameter& parameter, std::string_view bytes);

}  // namespace kautopsy::report
