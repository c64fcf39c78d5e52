// One lane's arithmetic on reals. It has no branches, so that a loop over it is vectorised.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "model/dtype.h"

namespace kautopsy::simulator {

// A float with fewer bits than float32. As on GPUs, those of one byte saturate.
template <class Word, int fraction_bits, int bias, uint32_t largest, bool has_infinity>
struct NarrowFloat {
  using Bits = Word;

  static float decode(Bits bits) {
    const uint32_t size = bits & (sign - 1);
    const uint32_t normal = (size << shift) + rebias;
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * smallest);
    const uint32_t special = (size << shift) | infinity;
    const uint32_t finite = size < (1U << fraction_bits) && rebias != 0 ? subnormal : normal;
    return std::bit_cast<float>((size > largest ? special : finite) | ((bits & sign) << sign_shift));
  }

  template <bool is_towards_zero = false>
  static Bits encode(float number) {
    const auto all = std::bit_cast<uint32_t>(number);
    const uint32_t size = all & ~(1U << 31);
    const uint32_t half = is_towards_zero ? 0 : (1U << (shift - 1)) - 1 + ((size >> shift) & 1);
    const uint32_t normal = (size - rebias + half) >> shift;
    uint32_t bits = normal;
    if constexpr (rebias != 0) {
      const float steps = std::bit_cast<float>(std::min(size, least_normal)) / smallest;
      const auto subnormal = static_cast<int32_t>(is_towards_zero ? steps : std::nearbyint(steps));
      bits = size < least_normal ? subnormal : normal;
    }
    const bool overflows = sizeof(Bits) > 1 && (!is_towards_zero || size == infinity);
    bits = std::min(bits, overflows ? largest + 1 : largest);
    // The bits of a NaN must come through a load and a store as they were.
    const uint32_t payload = (size >> shift) & fraction;
    const uint32_t nan = has_infinity ? (largest + 1) | (payload != 0 ? payload : fraction) : largest + 1;
    return static_cast<Bits>((size > infinity ? nan : bits) | ((all >> sign_shift) & sign));
  }

  // For a number that the type has.
  static Bits exact_bits(float number) {
    const bool is_infinite = has_infinity && std::abs(number) == std::numeric_limits<float>::infinity();
    return static_cast<Bits>(encode<true>(number) + (sizeof(Bits) == 1 && is_infinite ? 1 : 0));
  }

 private:
  static constexpr uint32_t sign = 1U << ((8 * sizeof(Bits)) - 1);
  static constexpr uint32_t sign_shift = 32 - (8 * sizeof(Bits));
  static constexpr uint32_t shift = 23 - fraction_bits;
  static constexpr uint32_t fraction = (1U << fraction_bits) - 1;
  static constexpr uint32_t rebias = (127U - bias) << 23;
  static constexpr uint32_t least_normal = rebias + (1U << 23);
  static constexpr uint32_t infinity = 0x7f800000;
  static constexpr float smallest = std::bit_cast<float>(least_normal) / (1 << fraction_bits);
};

using Float16 = NarrowFloat<uint16_t, 10, 15, 0x7bff, true>;
using BFloat16 = NarrowFloat<uint16_t, 7, 127, 0x7f7f, true>;
using Float8E5 = NarrowFloat<uint8_t, 2, 15, 0x7b, true>;
using Float8E4 = NarrowFloat<uint8_t, 3, 7, 0x7e, false>;

template <class Visit>
auto with_narrow_float(DType dtype, const Visit& visit) {
  if (dtype == DType::float16) return visit(Float16{});
  if (dtype == DType::bfloat16) return visit(BFloat16{});
  return dtype == DType::float8_e5m2 ? visit(Float8E5{}) : visit(Float8E4{});
}

inline double decoded(DType dtype, uint64_t bits) {
  if (dtype == DType::float64) return std::bit_cast<double>(bits);
  if (dtype == DType::float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return with_narrow_float(dtype, [&]<class F>(F) { return F::decode(static_cast<F::Bits>(bits)); });
}

inline uint64_t encoded(DType dtype, double number) {
  if (dtype == DType::float64) return std::bit_cast<uint64_t>(number);
  if (dtype == DType::float32) return std::bit_cast<uint32_t>(static_cast<float>(number));
  return with_narrow_float(dtype,
                           [&]<class F>(F) -> uint64_t { return F::encode(static_cast<float>(number)); });
}

// What does not fit saturates, and a NaN gives 0, as on NVIDIA's GPUs.
template <class Integer, class Real>
Integer truncated(Real number) {
  using Limits = std::numeric_limits<Integer>;
  if (number >= static_cast<Real>(Limits::max())) return Limits::max();
  if (number <= static_cast<Real>(Limits::min())) return Limits::min();
  return std::isnan(number) ? 0 : static_cast<Integer>(number);
}

// e^rest * 2^power, for a rest within ln(2) / 2 of zero and a whole power within 250.
inline float scaled_exp(float rest, float power) {
  float series = 1.0F / 5040;
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F})
    series = (series * rest) + term;
  const auto whole = static_cast<int32_t>(power);
  const auto two_to = [](int32_t exponent) { return std::bit_cast<float>((exponent + 127) << 23); };
  return (1 + (rest + (series * rest * rest))) * two_to(whole / 2) * two_to(whole - (whole / 2));
}

// Below these, the results are 0. Computing that would pass through numbers that processors are slow on.
constexpr float least_exp_operand = -104;
constexpr float least_exp2_operand = -150;

inline float exp_of(float number) {
  // ln(2) in two parts, the first so short that its product with the power is exact.
  constexpr float coarse = 355.0F / 512;
  constexpr auto fine = static_cast<float>(std::numbers::ln2 - coarse);
  const float bounded = number > least_exp_operand ? std::min(number, 89.0F) : 0;
  const float power = std::nearbyint(bounded * std::numbers::log2e_v<float>);
  const float result = scaled_exp(bounded - (power * coarse) - (power * fine), power);
  const float other = std::isnan(number) ? number : 0;
  return number > least_exp_operand ? result : other;
}

inline float exp2_of(float number) {
  const float bounded = number > least_exp2_operand ? std::min(number, 129.0F) : 0;
  const float power = std::nearbyint(bounded);
  const float result = scaled_exp((bounded - power) * std::numbers::ln2_v<float>, power);
  const float other = std::isnan(number) ? number : 0;
  return number > least_exp2_operand ? result : other;
}

inline double exp_of(double number) { return std::exp(number); }
inline double exp2_of(double number) { return std::exp2(number); }

}  // namespace kautopsy::simulator
