#include "report/text/values.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <span>

namespace kautopsy::report {
namespace {

template <class T>
T load(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  float magnitude = exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                  : std::ldexp(static_cast<float>(fraction + 0x400), exponent - 25);
  if (exponent == 0x1f)
    magnitude =
        fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Number number_at(DType dtype, std::string_view bytes) {
  switch (dtype) {
    case DType::int8: return int64_t{load<int8_t>(bytes)};
    case DType::int16: return int64_t{load<int16_t>(bytes)};
    case DType::int32: return int64_t{load<int32_t>(bytes)};
    case DType::int64: return load<int64_t>(bytes);
    case DType::uint16: return uint64_t{load<uint16_t>(bytes)};
    case DType::uint32: return uint64_t{load<uint32_t>(bytes)};
    case DType::uint64: return load<uint64_t>(bytes);
    case DType::float16: return from_half(load<uint16_t>(bytes));
    case DType::float32: return load<float>(bytes);
    case DType::float64: return load<double>(bytes);
    default: return uint64_t{load<uint8_t>(bytes)};
  }
}

}  // namespace

std::vector<Number> decode_value(const Parameter& parameter, std::string_view bytes) {
  const size_t size = size_of(parameter.dtype);
  if (size == 0 || bytes.size() < size * parameter.lanes) return {};
  std::vector<Number> numbers;
  numbers.reserve(parameter.lanes);
  for (size_t lane = 0; lane < parameter.lanes; ++lane)
    numbers.push_back(number_at(parameter.dtype, bytes.substr(lane * size)));
  return numbers;
}

std::string hex_bytes(std::string_view bytes) {
  return fmt::format("{:02x}",
                     fmt::join(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), ""));
}

std::string value_text(const Parameter& parameter, std::string_view bytes) {
  std::vector<std::string> lanes;
  for (const Number& number : decode_value(parameter, bytes)) {
    lanes.push_back(std::visit([](auto value) { return fmt::to_string(value); }, number));
  }
  if (lanes.size() == 1) return lanes.front();
  if (!lanes.empty()) return fmt::format("({})", fmt::join(lanes, ", "));
  constexpr size_t most = 32;
  std::string text =
      fmt::format("bytes {}{}", hex_bytes(bytes.substr(0, most)), bytes.size() > most ? "..." : "");
  // Most such types are typedefs of a number.
  if (bytes.size() == 4)
    text += fmt::format(" (as int {}, as float {})", load<int32_t>(bytes), load<float>(bytes));
  if (bytes.size() == 8)
    text += fmt::format(" (as long {}, as double {})", load<int64_t>(bytes), load<double>(bytes));
  return text;
}

}  // namespace kautopsy::report
