// Sets of machine integers, as intervals with a stride. Every operation gives a set that holds all of its
// possible results, overflow included. Integers are held as signed, whatever they stand for.
#pragma once

namespace kautopsy {

__extension__ using Wide = __int128;

// low, low + stride, ..., high
struct Range {
  Wide low = 0;
  Wide high = -1;
  Wide stride = 0;  // 0 for a single value

  static Range of(Wide value) { return {value, value, 0}; }
  static Range between(Wide low, Wide high) { return {low, high, low < high ? 1 : 0}; }
  static Range all(unsigned bits) { return between(-(Wide{1} << (bits - 1)), (Wide{1} << (bits - 1)) - 1); }

  bool is_empty() const { return low > high; }
  bool is_single() const { return low == high; }
  bool fits(unsigned bits) const { return low >= all(bits).low && high <= all(bits).high; }
  bool operator==(const Range&) const = default;
};

namespace ranges {

// Only `joined` and `within` take empty ranges.
Range joined(Range a, Range b);
Range within(Range a, Wide low, Wide high);
Range without(Range a, Wide value);

// What is left of whole numbers in `bits` bits, and such bits read as unsigned.
Range wrapped(Range a, unsigned bits);
Range as_unsigned(Range a, unsigned bits);

// These work on whole numbers, so their results must be wrapped.
Range sum(Range a, Range b);
Range negated(Range a);
Range product(Range a, Range b);
Range quotient(Range a, Range b, unsigned bits);
Range remainder(Range a, Range b, unsigned bits);
Range shifted_left(Range a, Range b, unsigned bits);
Range shifted_right(Range a, Range b, unsigned bits);
Range bits_and(Range a, Range b, unsigned bits);
Range bits_or(Range a, Range b, unsigned bits);
Range bits_xor(Range a, Range b, unsigned bits);
Range minimum(Range a, Range b);
Range maximum(Range a, Range b);

Wide floor_quotient(Wide a, Wide b);  // for b > 0

}  // namespace ranges
}  // namespace kautopsy
