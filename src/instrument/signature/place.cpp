#include "instrument/signature/place.h"

#include <algorithm>
#include <numeric>

namespace kautopsy::instrument {
namespace {

// No object is this large, and sums of such numbers cannot overflow.
constexpr int64_t farthest = int64_t{1} << 48;

int64_t remainder_of(int64_t value, int64_t divisor) { return ((value % divisor) + divisor) % divisor; }

Place anywhere_in(const llvm::Value* object) { return {object, 0, 1, 0}; }

bool is_near(int64_t distance) { return distance > -farthest && distance < farthest; }

}  // namespace

Place Place::moved(int64_t bytes) const {
  if (!is_near(bytes) || !is_near(offset + bytes)) return anywhere_in(object);
  return {object, stride == 0 ? offset + bytes : remainder_of(offset + bytes, stride), stride, span};
}

Place Place::stepping(int64_t step) const {
  if (!is_near(step)) return anywhere_in(object);
  return Place{object, offset, std::gcd(stride, step), span}.moved(0);
}

bool may_overlap(const Place& a, int64_t a_size, const Place& b, int64_t b_size) {
  if (a.object != b.object) return false;
  a_size += a.span;
  b_size += b.span;
  const int64_t period = std::gcd(a.stride, b.stride);
  if (period == 0) return a.offset < b.offset + b_size && b.offset < a.offset + a_size;
  const int64_t ahead = remainder_of(b.offset - a.offset, period);
  return ahead < a_size || period - ahead < b_size;
}

bool widen(Place& place, const Place& other) {
  const Place wider = other.span > place.span
                          ? anywhere_in(place.object)
                          : place.stepping(other.stride).stepping(other.offset - place.offset);
  return std::exchange(place, wider) != wider;
}

bool merge(Places& places, const Places& others) {
  bool grew = false;
  for (const Place& other : others) {
    auto* known = std::ranges::find(places, other.object, &Place::object);
    if (known == places.end()) {
      places.push_back(other);
      grew = true;
    } else {
      grew = widen(*known, other) || grew;
    }
  }
  return grew;
}

Place translated(const Place& place, const Place& from, const Place& to) {
  if (from.span != 0 || to.span != 0) return anywhere_in(to.object);
  Place result = to.stepping(place.stride).stepping(from.stride).moved(place.offset - from.offset);
  result.span = place.span;
  return result;
}

}  // namespace kautopsy::instrument
