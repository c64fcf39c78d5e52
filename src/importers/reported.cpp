#include "importers/reported.h"

#include <algorithm>
#include <cmath>

#include "model/imported.h"

namespace kautopsy::importers {
namespace {

bool is_finite(const std::optional<double>& value) { return value && std::isfinite(*value); }

double finite_or_unknown(const std::optional<double>& value) {
  return value && std::isfinite(*value) ? *value : unknown_moment;
}

// Returns whether the counts are exact. A sum that is infinite, or a mean that is NaN, may just have
// overflowed.
bool set_counts(Reported reported, Statistics& statistics) {
  const auto is_nan = [](const std::optional<double>& value) { return value && std::isnan(*value); };
  const bool has_nan = is_nan(reported.min) || is_nan(reported.max) || is_nan(reported.l2);
  const bool is_all_posinf = reported.min == INFINITY;
  const bool is_all_neginf = reported.max == -INFINITY;
  const uint64_t some_posinf = reported.max == INFINITY ? 1 : 0;
  const uint64_t some_neginf = reported.min == -INFINITY ? 1 : 0;
  // An extreme that is not finite outweighs a count of 0.
  if (reported.nan == 0U && (is_nan(reported.min) || is_nan(reported.max))) reported.nan.reset();
  if (reported.posinf == 0U && some_posinf != 0) reported.posinf.reset();
  if (reported.neginf == 0U && some_neginf != 0) reported.neginf.reset();
  statistics.nan = reported.nan.value_or(has_nan ? 1 : 0);
  statistics.posinf = reported.posinf.value_or(is_all_posinf ? statistics.count : some_posinf);
  statistics.neginf = reported.neginf.value_or(is_all_neginf ? statistics.count : some_neginf);
  if ((reported.nan && reported.posinf && reported.neginf) || statistics.nonfinite() == statistics.count)
    return true;
  return statistics.nonfinite() == 0 && ((is_finite(reported.min) && is_finite(reported.max)) ||
                                         is_finite(reported.mean) || is_finite(reported.l2));
}

}  // namespace

Contents contents_from(const Reported& reported, DType dtype, uint64_t elements) {
  const bool is_complex = part_of(dtype) != dtype;
  Statistics statistics{.count = is_complex ? 2 * elements : elements};
  if (elements == 0) return {.statistics = statistics};
  if (!reported.min && !reported.max && !reported.mean && !reported.l2 && !reported.nan && !reported.posinf &&
      !reported.neginf)
    return {};
  Contents contents;
  if ((is_floating(dtype) || dtype == DType::unknown) && !set_counts(reported, statistics))
    contents.problem = uncounted_problem;
  for (uint64_t* count : {&statistics.nan, &statistics.posinf, &statistics.neginf})
    *count = std::min(*count, statistics.count);
  statistics.count = std::max(statistics.count, statistics.nonfinite());
  if (statistics.finite() > 0) {
    // msprobe takes these three of a complex number's magnitude, and we of its parts.
    const auto real = [&](double moment) { return is_complex ? unknown_moment : moment; };
    statistics.min = real(finite_or_unknown(is_finite(reported.min) ? reported.min : reported.finite_min));
    statistics.max = real(finite_or_unknown(is_finite(reported.max) ? reported.max : reported.finite_max));
    statistics.mean = real(finite_or_unknown(reported.mean));
    statistics.l2 = finite_or_unknown(reported.l2);
  }
  if (dtype == DType::int64) {
    statistics.exact_min = reported.exact_min;
    statistics.exact_max = reported.exact_max;
  }
  contents.statistics = statistics;
  return contents;
}

}  // namespace kautopsy::importers
