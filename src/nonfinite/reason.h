// Which piece of arithmetic has given a NaN or an infinity. It is told only where nothing else could have.
#pragma once

#include <span>
#include <string_view>

#include "model/nonfinite.h"
#include "nonfinite/specials.h"

namespace kautopsy::nonfinite {

enum class Reason : uint8_t {
  unknown,
  overflow,
  zero_by_zero,  // from here to outside_domain, smaller numbers would not help
  division_by_zero,
  logarithm_of_zero,
  logarithm_of_negative,
  root_of_negative,
  outside_domain,
  infinity_minus_infinity,
  zero_times_infinity,
  infinity_by_infinity,
  masked_row,
  ignored_labels,
  uncounted_labels,  // which were not read
  too_few_samples,
};

constexpr bool is_singularity(Reason reason) {
  return reason >= Reason::zero_by_zero && reason <= Reason::outside_domain;
}

struct Making {
  std::string_view op;
  Special value = Special::nan;
  BySpecial<bool> was_given;
  std::span<const Ingredient> ingredients;
  std::span<const Tensor> tensors;
};

Reason reason_for(const Making& making);
Reason reason_for(std::string_view op, const Nonfinite& facts);

// The largest magnitude of a finite number in the type; 0 if it has no infinity to tell it from.
double largest_number(DType dtype);

}  // namespace kautopsy::nonfinite
