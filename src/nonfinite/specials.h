// Counting and indexing by the three values that are not finite.
#pragma once

#include <array>
#include <cmath>

#include "model/tensor.h"

namespace kautopsy {

inline constexpr std::array specials{Special::nan, Special::posinf, Special::neginf};

template <class T>
struct BySpecial {
  std::array<T, specials.size()> items{};

  T& operator[](Special value) { return items.at(static_cast<size_t>(value)); }
  const T& operator[](Special value) const { return items.at(static_cast<size_t>(value)); }
};

inline std::optional<Special> special_of(double number) {
  if (std::isfinite(number)) return std::nullopt;
  if (std::isnan(number)) return Special::nan;
  return number > 0 ? Special::posinf : Special::neginf;
}

inline uint64_t count_of(Special value, const std::optional<Statistics>& statistics) {
  return statistics ? BySpecial<uint64_t>{{statistics->nan, statistics->posinf, statistics->neginf}}[value]
                    : 0;
}

}  // namespace kautopsy
