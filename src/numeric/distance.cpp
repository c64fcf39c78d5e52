#include "numeric/distance.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "numeric/distance_kernels.h"
#include "numeric/widen.h"

namespace kautopsy::numeric {
namespace {

// A block as doubles, filled up with zeros to a whole number of steps.
struct Widened {
  explicit Widened(const Block& block)
      : count((block.count + distance_step - 1) / distance_step * distance_step) {
    widen(block.dtype, block.data, std::span(numbers).first(block.count));
    std::fill(numbers.begin() + block.count, numbers.begin() + count, 0);
  }
  Block block() const { return {reinterpret_cast<const char*>(numbers.data()), count, DType::float64}; }

  size_t count;
  std::array<double, Block::capacity> numbers;
};

bool fits_float_lanes(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

// Whether no square has overflowed, and those that underflowed do not matter.
bool has_usable_sums(const BlockDistance& sums, double least) {
  const double total = sums.reference_squares + sums.other_squares + sums.error_squares;
  return std::isfinite(total) && std::min(sums.reference_squares, sums.other_squares) >= least &&
         (sums.differing == 0 || sums.error_squares >= least);
}

Distance::Element element_at(const Block& reference, const Block& other, size_t index, uint64_t first) {
  Distance::Element element{.index = first + index};
  widen(reference.dtype, reference.data + (index * size_of(reference.dtype)), {&element.reference, 1});
  widen(other.dtype, other.data + (index * size_of(other.dtype)), {&element.other, 1});
  return element;
}

// Counts where they differ in what is not finite, and puts zeros in all such places.
void set_nonfinite_aside(Widened& reference, Widened& other, Distance& distance) {
  for (size_t i = 0; i < reference.count; ++i) {
    const double a = reference.numbers[i];
    const double b = other.numbers[i];
    const bool is_finite = std::isfinite(a) && std::isfinite(b);
    reference.numbers[i] = is_finite ? a : 0;
    other.numbers[i] = is_finite ? b : 0;
    if (is_finite || a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (distance.nonfinite_differing++ == 0) distance.worst = {distance.count + i, a, b};
    ++distance.differing;
    ++distance.beyond_a_thousandth;
    ++distance.beyond_five_thousandths;
  }
}

void find_first_bits(const Block& reference, const Block& other, Distance& distance) {
  const size_t size = size_of(reference.dtype);
  if (distance.first || std::memcmp(reference.data, other.data, reference.count * size) == 0) return;
  const char* end = reference.data + (reference.count * size);
  const size_t index = (std::mismatch(reference.data, end, other.data).first - reference.data) / size;
  std::array<uint64_t, 2> bits{};
  std::memcpy(bits.data(), reference.data + (index * size), size);
  std::memcpy(&bits[1], other.data + (index * size), size);
  distance.first = element_at(reference, other, index, distance.count);
  distance.first_bits = bits[0] ^ bits[1];
}

void find_worst(const Block& reference, const Block& other, Distance& distance) {
  const Widened a(reference);
  const Widened b(other);
  double largest = 0;
  for (size_t i = 0; i < reference.count; ++i) {
    const double error = std::abs(a.numbers[i] - b.numbers[i]);
    if (!(error > largest) || std::isinf(a.numbers[i]) || std::isinf(b.numbers[i])) continue;
    largest = error;
    distance.worst = {distance.count + i, a.numbers[i], b.numbers[i]};
  }
}

}  // namespace

std::optional<Precision> precision_of(DType dtype) {
  switch (part_of(dtype)) {
    case DType::float64: return Precision{52, -1022};
    case DType::float32: return Precision{23, -126};
    case DType::float16: return Precision{10, -14};
    case DType::bfloat16: return Precision{7, -126};
    case DType::float8_e4m3fn: return Precision{3, -6};
    case DType::float8_e4m3fnuz: return Precision{3, -7};
    case DType::float8_e5m2: return Precision{2, -14};
    case DType::float8_e5m2fnuz: return Precision{2, -15};
    case DType::float8_e8m0fnu: return Precision{0, -126};
    default: return std::nullopt;
  }
}

double unit_of(DType dtype) {
  const auto precision = precision_of(dtype);
  return precision ? 0.5 / static_cast<double>(uint64_t{1} << precision->fraction_bits) : 0;
}

std::optional<double> Distance::cosine() const {
  if (reference_l2 == 0 || other_l2 == 0) return reference_l2 == other_l2 ? std::optional(1.0) : std::nullopt;
  // By the law of cosines, which keeps the digits of a value near 1.
  const double gap = reference_l2 - other_l2;
  return std::clamp(1 - ((error_l2 - gap) / reference_l2 * ((error_l2 + gap) / other_l2) / 2), -1.0, 1.0);
}

DistanceMeter::DistanceMeter(DType reference, DType other) : reference_(reference), other_(other) {
  const auto a = precision_of(reference);
  const auto b = precision_of(other);
  if (a && b) precision_ = a->fraction_bits <= b->fraction_bits ? a : b;
}

// For what floats cannot hold, and for numbers that are not finite.
BlockDistance DistanceMeter::measure_widened(const Block& reference, const Block& other,
                                             double least_normal) {
  Widened a(reference);
  Widened b(other);
  BlockDistance sums = distance_kernels().in_doubles(a.block(), b.block(), least_normal);
  if (!std::isfinite(sums.reference_squares + sums.other_squares)) {
    set_nonfinite_aside(a, b, distance_);
    sums = distance_kernels().in_doubles(a.block(), b.block(), least_normal);
  }
  if ((reference_ != DType::float64 && other_ != DType::float64) || has_usable_sums(sums, 0x1p-900))
    return sums;
  for (size_t i = 0; i < reference.count; ++i) {
    const long double x = a.numbers[i];
    const long double y = b.numbers[i];
    reference_squares_ += x * x;
    other_squares_ += y * y;
    error_squares_ += (x - y) * (x - y);
  }
  sums.reference_squares = sums.other_squares = sums.error_squares = 0;
  return sums;
}

void DistanceMeter::add_block(const Block& reference, const Block& other, double least_normal) {
  if (reference_ == other_) find_first_bits(reference, other, distance_);
  BlockDistance sums{};
  bool is_done = false;
  if (reference.count % distance_step == 0 && fits_float_lanes(reference_) && fits_float_lanes(other_)) {
    sums = distance_kernels().in_floats(reference, other, least_normal);
    is_done = has_usable_sums(sums, 0x1p-100);
  } else if (reference.count % distance_step == 0 && reference_ == DType::float64 && other_ == reference_) {
    sums = distance_kernels().in_doubles(reference, other, least_normal);
    is_done = has_usable_sums(sums, 0x1p-900);
  }
  if (!is_done) sums = measure_widened(reference, other, least_normal);
  reference_squares_ += sums.reference_squares;
  other_squares_ += sums.other_squares;
  error_squares_ += sums.error_squares;
  if (sums.max_absolute > distance_.max_absolute && distance_.nonfinite_differing == 0)
    find_worst(reference, other, distance_);
  distance_.max_absolute = std::max(distance_.max_absolute, sums.max_absolute);
  distance_.max_relative = std::max(distance_.max_relative, sums.max_relative);
  max_in_binades_ = std::max(max_in_binades_, sums.max_in_binades);
  distance_.differing += sums.differing;
  distance_.beyond_a_thousandth += sums.beyond_a_thousandth;
  distance_.beyond_five_thousandths += sums.beyond_five_thousandths;
  distance_.count += reference.count;
}

void DistanceMeter::add(const char* reference, const char* other, uint64_t count) {
  const double least_normal = std::ldexp(1.0, precision_ ? precision_->least_exponent : 0);
  for (uint64_t done = 0; done < count; done += Block::capacity) {
    const size_t size = std::min<uint64_t>(Block::capacity, count - done);
    add_block({reference + (done * size_of(reference_)), size, reference_},
              {other + (done * size_of(other_)), size, other_}, least_normal);
  }
}

Distance DistanceMeter::result() const {
  Distance distance = distance_;
  distance.reference_l2 = static_cast<double>(std::sqrt(reference_squares_));
  distance.other_l2 = static_cast<double>(std::sqrt(other_squares_));
  distance.error_l2 = static_cast<double>(std::sqrt(error_squares_));
  distance.max_ulps =
      precision_ ? std::ldexp(max_in_binades_, precision_->fraction_bits) : distance.max_absolute;
  // A double drops the last bits of a large integer.
  if (!precision_ && distance.first && distance.differing == 0 && size_of(reference_) == sizeof(uint64_t)) {
    distance.differing = 1;
    distance.worst = distance.first;
  }
  return distance;
}

}  // namespace kautopsy::numeric
