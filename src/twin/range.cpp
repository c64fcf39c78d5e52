#include "twin/range.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

namespace kautopsy::ranges {
namespace {

// So that the product of two strides is a Wide.
constexpr Wide largest_stride = Wide{1} << 62;

Wide magnitude(Wide a) { return a < 0 ? -a : a; }
Wide lowest_bit(Wide a) { return a & -a; }
Wide floor_remainder(Wide a, Wide b) { return a - (floor_quotient(a, b) * b); }

// Not the greatest for numbers that are too large to be strides.
Wide common_divisor(Wide a, Wide b) {
  const auto small = [](Wide n) {
    n = magnitude(n);
    return static_cast<uint64_t>(n <= largest_stride ? n : std::min(lowest_bit(n), largest_stride));
  };
  return std::gcd(small(a), small(b));
}

Range strided(Wide low, Wide high, Wide stride) {
  return low == high ? Range::of(low) : Range{low, high, std::max<Wide>(stride, 1)};
}

// Those from `low` to `high` that differ from `sample` by a multiple of `stride`.
Range aligned_with(Wide sample, Wide stride, Wide low, Wide high) {
  if (stride > 1) {
    low += floor_remainder(sample - low, stride);
    high -= floor_remainder(high - sample, stride);
  }
  return low > high ? Range{} : strided(low, high, stride);
}

// The greatest power of two that divides all.
Wide common_power(Range a) {
  const Wide bits = a.low | a.stride;
  return bits == 0 ? largest_stride : std::min(lowest_bit(bits), largest_stride);
}

Wide ones_up_to(Wide a) { return (Wide{1} << std::bit_width(static_cast<uint64_t>(a))) - 1; }

bool is_shift(Range a, unsigned bits) { return a.low >= 0 && a.high < bits; }

Range powers_of_two(Range exponents) {
  const Wide least = Wide{1} << exponents.low;
  return strided(least, Wide{1} << exponents.high, std::min(least, largest_stride));
}

// Division is monotonic in each operand while the divisor stays positive.
template <class Divide>
Range divided(Range a, Range b, const Divide& divide) {
  const Wide low = std::min(divide(a.low, b.low), divide(a.low, b.high));
  const Wide high = std::max(divide(a.high, b.low), divide(a.high, b.high));
  const bool keeps_stride = b.is_single() && a.stride % b.low == 0 && (a.low >= 0 || a.low % b.low == 0);
  return strided(low, high, keeps_stride ? a.stride / b.low : 1);
}

}  // namespace

Wide floor_quotient(Wide a, Wide b) {
  const Wide result = a / b;
  return result * b > a ? result - 1 : result;
}

Range joined(Range a, Range b) {
  if (a.is_empty() || a == b) return b;
  if (b.is_empty()) return a;
  return strided(std::min(a.low, b.low), std::max(a.high, b.high),
                 common_divisor(common_divisor(a.stride, b.stride), a.low - b.low));
}

Range within(Range a, Wide low, Wide high) {
  if (low <= a.low && a.high <= high) return a;
  return aligned_with(a.low, a.stride, std::max(a.low, low), std::min(a.high, high));
}

Range without(Range a, Wide value) {
  return within(a, a.low == value ? value + 1 : a.low, a.high == value ? value - 1 : a.high);
}

Range wrapped(Range a, unsigned bits) {
  if (a.fits(bits)) return a;
  const Range all = Range::all(bits);
  const Wide period = Wide{1} << bits;
  const Wide shift = floor_quotient(a.low - all.low, period) * period;
  if (a.high - shift <= all.high) return {a.low - shift, a.high - shift, a.stride};
  return aligned_with(a.low, std::min(lowest_bit(a.stride), period), all.low, all.high);
}

Range as_unsigned(Range a, unsigned bits) {
  const Wide period = Wide{1} << bits;
  if (a.low >= 0) return a;
  if (a.high < 0) return {a.low + period, a.high + period, a.stride};
  return aligned_with(a.low, lowest_bit(a.stride), 0, period - 1);
}

Range sum(Range a, Range b) {
  return strided(a.low + b.low, a.high + b.high, common_divisor(a.stride, b.stride));
}

Range negated(Range a) { return {-a.high, -a.low, a.stride}; }

Range product(Range a, Range b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  const Wide stride = common_divisor(a.low * b.stride, b.low * a.stride);
  return strided(low, high, common_divisor(stride, a.stride * b.stride));
}

// Division by zero gives any value.
Range quotient(Range a, Range b, unsigned bits) {
  if (b.high < 0) return negated(quotient(a, negated(b), bits));
  return b.low > 0 ? divided(a, b, [](Wide x, Wide y) { return x / y; }) : Range::all(bits);
}

Range remainder(Range a, Range b, unsigned bits) {
  if (b.high < 0) b = negated(b);
  if (b.low <= 0) return Range::all(bits);
  if (a.low >= 0 && a.high < b.low) return a;
  if (b.is_single() && a.low / b.low == a.high / b.low) return sum(a, Range::of(-(a.low / b.low) * b.low));
  const Wide stride = common_divisor(a.stride, common_divisor(b.low, b.stride));
  return aligned_with(a.low, stride, std::clamp<Wide>(a.low, 1 - b.high, 0),
                      std::clamp<Wide>(a.high, 0, b.high - 1));
}

Range shifted_left(Range a, Range b, unsigned bits) {
  return is_shift(b, bits) ? product(a, powers_of_two(b)) : Range::all(bits);
}

Range shifted_right(Range a, Range b, unsigned bits) {
  return is_shift(b, bits) ? divided(a, powers_of_two(b), floor_quotient) : Range::all(bits);
}

Range bits_and(Range a, Range b, unsigned bits) {
  if (a.is_single() && b.is_single()) return Range::of(a.low & b.low);
  if (a.is_single()) std::swap(a, b);
  if (b.is_single() && b.low < 0 && lowest_bit(b.low) == -b.low)  // it rounds down
    return product(divided(a, negated(b), floor_quotient), negated(b));
  if (b.is_single() && b.low >= 0 && a.low >= 0 && ones_up_to(b.low) == b.low)
    return remainder(a, Range::of(b.low + 1), bits);
  Range limits = Range::all(bits);
  for (const Range& side : {a, b}) {
    if (side.low >= 0) limits = Range::between(0, std::min(limits.high, side.high));
  }
  return aligned_with(0, std::max(common_power(a), common_power(b)), limits.low, limits.high);
}

Range bits_or(Range a, Range b, unsigned bits) {
  if (a.is_single() && b.is_single()) return Range::of(a.low | b.low);
  if (a.low < 0 || b.low < 0) return Range::all(bits);
  if (a.high < common_power(b) || b.high < common_power(a)) return sum(a, b);
  return within(bits_xor(a, b, bits), std::max(a.low, b.low), a.high + b.high);
}

Range bits_xor(Range a, Range b, unsigned bits) {
  if (a.is_single() && b.is_single()) return Range::of(a.low ^ b.low);
  if (b == Range::of(-1)) return sum(negated(a), b);
  if (a.low < 0 || b.low < 0) return Range::all(bits);
  // Above the bits of the smaller one, the larger one stays as it is.
  const Wide high = std::max(a.high, b.high) | ones_up_to(std::min(a.high, b.high));
  return aligned_with(0, std::min(common_power(a), common_power(b)), 0, high);
}

Range minimum(Range a, Range b) { return joined(within(a, a.low, b.high), within(b, b.low, a.high)); }

Range maximum(Range a, Range b) { return negated(minimum(negated(a), negated(b))); }

}  // namespace kautopsy::ranges
