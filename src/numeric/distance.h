// How far the elements of one tensor are from those of a reference.
#pragma once

#include <cstdint>
#include <optional>

#include "model/dtype.h"

namespace kautopsy::numeric {

// The errors cover the places where both numbers are finite. A complex number counts as two elements.
struct Distance {
  uint64_t count = 0;
  uint64_t differing = 0;            // in value: the zeros are equal, and so are all NaNs
  uint64_t nonfinite_differing = 0;  // of those, where one of the two is not finite
  uint64_t beyond_a_thousandth = 0;  // of the reference's magnitude
  uint64_t beyond_five_thousandths = 0;
  double reference_l2 = 0;
  double other_l2 = 0;
  double error_l2 = 0;
  double max_absolute = 0;
  double max_relative = 0;  // where the reference is not 0
  double max_ulps = 0;      // in the last place of the coarser type, at the larger of the two numbers

  struct Element {
    uint64_t index = 0;
    double reference = 0;
    double other = 0;
  };
  // The first that differs in being finite, or else the first with the largest absolute error.
  std::optional<Element> worst;
  // The first with other bits, and which those are. Only between tensors of one type.
  std::optional<Element> first;
  uint64_t first_bits = 0;

  // Nothing if just one of the two is all zeros.
  std::optional<double> cosine() const;
};

// The bits that a floating-point type keeps after the point, and the exponent of its smallest normal number.
struct Precision {
  int fraction_bits = 0;
  int least_exponent = 0;
};
std::optional<Precision> precision_of(DType dtype);
// The largest relative error of one rounding; 0 for an integer.
double unit_of(DType dtype);

struct Block;
struct BlockDistance;

// Takes two tensors in pieces, in constant memory.
class DistanceMeter {
 public:
  // Both types are known, and none is complex.
  DistanceMeter(DType reference, DType other);

  // The next `count` packed numbers of each, at any address.
  void add(const char* reference, const char* other, uint64_t count);
  Distance result() const;

 private:
  void add_block(const Block& reference, const Block& other, double least_normal);
  BlockDistance measure_widened(const Block& reference, const Block& other, double least_normal);

  DType reference_;
  DType other_;
  std::optional<Precision> precision_;  // the coarser one; nothing if either is an integer
  Distance distance_;
  double max_in_binades_ = 0;
  // Wider than a double, whose squares they hold.
  long double reference_squares_ = 0;
  long double other_squares_ = 0;
  long double error_squares_ = 0;
};

}  // namespace kautopsy::numeric
