#include "importers/formats/element_types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

// The lowest bits of a byte come first.
template <unsigned Bits>
unsigned field_at(const char* elements, uint64_t index) {
  const uint64_t bit = index * Bits;
  unsigned word = static_cast<uint8_t>(elements[bit / 8]);
  if ((bit % 8) + Bits > 8) word |= static_cast<unsigned>(static_cast<uint8_t>(elements[(bit / 8) + 1])) << 8;
  return (word >> (bit % 8)) & ((1U << Bits) - 1);
}

template <unsigned Bits, bool IsSigned>
void decode_integer(const char* elements, uint64_t index, char* out) {
  const unsigned field = field_at<Bits>(elements, index);
  *out = static_cast<char>(IsSigned && (field >> (Bits - 1)) != 0 ? field - (1U << Bits) : field);
}

void decode_bit(const char* elements, uint64_t index, char* out) {
  *out = static_cast<char>(field_at<1>(elements, index ^ 7));
}

void put_float(float value, char* out) { std::memcpy(out, &value, sizeof value); }

// As in IEEE 754, but without its infinities and NaNs.
float small_float(unsigned field, int exponent_bits, int mantissa_bits, int bias) {
  const int exponent = static_cast<int>((field >> mantissa_bits) & ((1U << exponent_bits) - 1));
  const unsigned digits = (field & ((1U << mantissa_bits) - 1)) | (exponent != 0 ? 1U << mantissa_bits : 0);
  const float magnitude =
      std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - bias - mantissa_bits);
  return ((field >> (exponent_bits + mantissa_bits)) & 1) != 0 ? -magnitude : magnitude;
}

template <int ExponentBits, int MantissaBits, int Bias>
void decode_small_float(const char* elements, uint64_t index, char* out) {
  const unsigned field = field_at<1 + ExponentBits + MantissaBits>(elements, index);
  put_float(small_float(field, ExponentBits, MantissaBits, Bias), out);
}

// After the sign, a prefix code tells how many of the other bits are the exponent's.
float hifloat8_magnitude(unsigned bits) {
  constexpr unsigned infinity = 0x6f;
  if (bits == infinity) return std::numeric_limits<float>::infinity();
  if (bits < 8) return bits == 0 ? 0 : std::ldexp(1.0F, static_cast<int>(bits) - 23);
  const int exponent_bits = bits >= 32 ? static_cast<int>(bits >> 5) + 1 : static_cast<int>(bits >> 4);
  const int mantissa_bits = std::min(3, 5 - exponent_bits);
  int exponent = 0;
  if (exponent_bits > 0) {
    // A sign, and a magnitude whose leading 1 is left out.
    const unsigned leading = 1U << (exponent_bits - 1);
    const unsigned field = bits >> mantissa_bits;
    exponent = static_cast<int>(leading | (field & (leading - 1))) * ((field & leading) != 0 ? -1 : 1);
  }
  const unsigned one = 1U << mantissa_bits;
  return std::ldexp(static_cast<float>(one | (bits & (one - 1))), exponent - mantissa_bits);
}

void decode_hifloat8(const char* elements, uint64_t index, char* out) {
  const unsigned bits = field_at<8>(elements, index);
  const float magnitude =
      bits == 0x80 ? std::numeric_limits<float>::quiet_NaN() : hifloat8_magnitude(bits & 0x7f);
  put_float(bits > 0x80 ? -magnitude : magnitude, out);
}

void decode_complex32(const char* elements, uint64_t index, char* out) {
  for (uint64_t part = 0; part < 2; ++part) {
    uint16_t half = 0;
    std::memcpy(&half, elements + (((2 * index) + part) * sizeof half), sizeof half);
    float value = small_float(half, 5, 10, 15);
    if ((half & 0x7c00) == 0x7c00) value *= (half & 0x3ff) == 0 ? INFINITY : NAN;
    put_float(value, out + (part * sizeof value));
  }
}

template <size_t PartSize, size_t Parts>
void decode_swapped(const char* elements, uint64_t index, char* out) {
  for (size_t part = 0; part < Parts; ++part) {
    const char* start = elements + (((index * Parts) + part) * PartSize);
    std::reverse_copy(start, start + PartSize, out + (part * PartSize));
  }
}

void decode_upper_half(const char* elements, uint64_t index, char* out) {
  std::memcpy(out, elements + (index * sizeof(float)) + 2, 2);
}

using NamedType = std::pair<std::string_view, ElementType>;

constexpr auto widened_types = std::to_array<NamedType>({
    {"int4", {DType::int8, 4, decode_integer<4, true>}},
    {"int2", {DType::int8, 2, decode_integer<2, true>}},
    {"uint2", {DType::uint8, 2, decode_integer<2, false>}},
    {"uint1", {DType::uint8, 1, decode_bit}},
    {"complex32", {DType::complex64, 32, decode_complex32}},
    {"hifloat8", {DType::float32, 8, decode_hifloat8}},
    {"float6e3m2", {DType::float32, 6, decode_small_float<3, 2, 3>}},
    {"float6e2m3", {DType::float32, 6, decode_small_float<2, 3, 1>}},
    {"float4e2m1", {DType::float32, 4, decode_small_float<2, 1, 1>}},
    {"float4e1m2", {DType::float32, 4, decode_small_float<1, 2, 1>}},
});

constexpr auto type_aliases = std::to_array<std::pair<std::string_view, DType>>({
    {"float", DType::float32},
    {"double", DType::float64},
    {"half", DType::float16},
    {"bf16", DType::bfloat16},
    {"char", DType::int8},
    {"byte", DType::uint8},
    {"short", DType::int16},
    {"int", DType::int32},
    {"long", DType::int64},
    {"complexfloat", DType::complex64},
    {"complexdouble", DType::complex128},
    {"float8e8m0", DType::float8_e8m0fnu},
    {"undefined", DType::int8},
    {"resource", DType::int64},
    {"dualsubint8", DType::int8},
    {"dualsubuint8", DType::uint8},
    {"qint8", DType::int8},
    {"qint16", DType::int16},
    {"qint32", DType::int32},
    {"quint8", DType::uint8},
    {"quint16", DType::uint16},
});

}  // namespace

ElementType plain_type(DType dtype) { return {dtype, 8 * size_of(dtype)}; }

ElementType big_endian_type(DType dtype) {
  ElementType type = plain_type(dtype);
  if (type.bits == 16) type.decode = decode_swapped<2, 1>;
  if (type.bits == 32) type.decode = decode_swapped<4, 1>;
  if (type.bits == 64) type.decode = dtype == DType::complex64 ? decode_swapped<4, 2> : decode_swapped<8, 1>;
  if (type.bits == 128) type.decode = decode_swapped<8, 2>;
  return type;
}

ElementType widened_bfloat16_type() { return {DType::bfloat16, 32, decode_upper_half}; }

ElementType element_type_named(std::string_view name) {
  name.remove_prefix(name.rfind('.') + 1);
  // Nearly every tensor of a large dump has a name of NumPy's.
  const auto numpy_type = [](const auto& is_its_name) {
    for (auto dtype = DType::int8; !name_of(dtype).empty(); dtype = DType(static_cast<int>(dtype) + 1)) {
      if (is_its_name(name_of(dtype))) return dtype;
    }
    return DType::unknown;
  };
  DType dtype = numpy_type([&](std::string_view known) { return known == name; });
  if (dtype != DType::unknown) return plain_type(dtype);

  std::string word = plain_word(name);
  if (word.starts_with("dt")) word.erase(0, 2);
  for (const auto& [alias, meant] : type_aliases) {
    if (alias == word) return plain_type(meant);
  }
  for (const auto& [known, type] : widened_types) {
    if (known == word) return type;
  }
  dtype = numpy_type([&](std::string_view known) { return plain_word(known) == word; });
  return plain_type(dtype);
}

}  // namespace kautopsy::importers
