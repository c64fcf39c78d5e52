// What happens to a number between some point of a kernel and the store that it reaches.
#pragma once

#include <compare>
#include <cstdint>

namespace kautopsy::instrument {

// Each method gives the route from one step earlier.
struct Route {
  // Sets of these.
  static constexpr uint8_t as_nan = 1;
  static constexpr uint8_t as_posinf = 2;
  static constexpr uint8_t as_neginf = 4;

  // What each constant would be stored as.
  uint8_t nan = as_nan;
  uint8_t posinf = as_posinf;
  uint8_t neginf = as_neginf;
  bool is_changed = false;     // by a sign or a rounding
  bool is_arithmetic = false;  // then the number is computed, and only infinite constants still matter

  Route changed() const { return {nan, posinf, neginf, true, is_arithmetic}; }
  Route negated() const { return {nan, neginf, posinf, true, is_arithmetic}; }
  Route absolute() const { return {nan, posinf, posinf, true, is_arithmetic}; }
  Route with_any_sign() const {
    const auto either = static_cast<uint8_t>(posinf | neginf);
    return {nan, either, either, true, is_arithmetic};
  }
  Route in_arithmetic() const { return {0, posinf, neginf, true, true}; }

  // The greater of this and a finite number, or the lesser.
  Route bounded_below() const { return {0, posinf, 0, is_changed, is_arithmetic}; }
  Route bounded_above() const { return {0, 0, neginf, is_changed, is_arithmetic}; }

  // A running maximum starts at -Inf. That does not excuse a +Inf in `x - maximum`.
  Route from_reduction() const {
    return {nan, posinf, is_arithmetic ? static_cast<uint8_t>(neginf & ~as_posinf) : neginf, is_changed,
            is_arithmetic};
  }

  bool is_dead_end() const { return is_arithmetic && posinf == 0 && neginf == 0; }
  auto operator<=>(const Route&) const = default;
};

}  // namespace kautopsy::instrument
