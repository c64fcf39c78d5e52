#include "compare/gaps.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "base/error.h"
#include "compare/tolerance.h"
#include "model/imported.h"
#include "numeric/parallel.h"

namespace kautopsy::analysis::comparing {
namespace {

double relative(double difference, double scale) {
  if (!is_known(difference) || difference == 0) return 0;
  return std::isfinite(difference) && scale > 0 ? std::abs(difference) / scale : 1;
}

float special_count(const Value& value, Special which) {
  return value.specials.at(static_cast<size_t>(which));
}

bool has_mask(const Value& value) {
  return is_mask_value(value.min) || special_count(value, Special::neginf) > 0;
}

// A mask's huge numbers swamp the moments. They leave only the maximum, and the norm as a count of the
// masked.
void measure_masked(const Value& a, const Value& b, Gap& gap) {
  const auto top = [](const Value& value) { return is_mask_value(value.max) ? 0 : value.max; };
  const double peak = std::fmax(0.0, std::fmax(std::abs(top(a)), std::abs(top(b))));
  gap.is_masked = true;
  gap.scale = peak / 3;
  gap.error = relative(top(a) - top(b), peak) / 2;
  if (relative(a.min - b.min, a.peak()) < 0.01)
    gap.error = std::max(gap.error, relative(a.l2 - b.l2, std::max(a.l2, b.l2)));
}

// A lower bound: no moment differs by much more than the elements do.
double error_in_moments(const Value& a, const Value& b, double scale) {
  const double peak = std::max(a.peak(), b.peak());
  const auto count = static_cast<double>(a.count);
  // Another tool has summed in float32, perhaps one number after the other.
  const double slack =
      a.is_rounded || b.is_rounded ? unit_of(DType::float32) * (std::sqrt(count) + (count / 256)) : 0;
  return std::max({relative(a.l2 - b.l2, std::max(a.l2, b.l2)) - std::min(slack, 0.01),
                   relative(a.mean - b.mean, scale) - std::min(slack, 1e-5),
                   relative(a.min - b.min, peak) / 2, relative(a.max - b.max, peak) / 2});
}

// Estimates the elements' error from their sum, in which unbiased errors grow with the root of their number.
double scatter_in_moments(const Value& a, const Value& b, const Gap& gap) {
  const double in_sums =
      std::max(relative(a.l2 - b.l2, std::max(a.l2, b.l2)), relative(a.mean - b.mean, gap.scale));
  return std::max({gap.error, in_sums * std::sqrt(static_cast<double>(a.count)), unit_of(a.dtype) / 16,
                   unit_of(b.dtype) / 16});
}

void measure_specials(const Value& a, const Value& b, Gap& gap) {
  for (const Special which : {Special::nan, Special::posinf, Special::neginf}) {
    const Both<float> counts{special_count(a, which), special_count(b, which)};
    const bool is_one_sided = (counts[0] > 0) != (counts[1] > 0);
    if (counts[0] == counts[1] || (which == Special::neginf && gap.is_masked)) continue;
    // Another tool says only whether there are any, and its NaN hides the infinities.
    const bool both_have_nan = special_count(a, Special::nan) > 0 && special_count(b, Special::nan) > 0;
    if ((a.is_rounded || b.is_rounded) && (!is_one_sided || both_have_nan)) continue;
    gap.has_other_specials = gap.has_other_specials || is_one_sided;
    const double share = std::abs(counts[0] - counts[1]) / static_cast<double>(a.count);
    gap.error = std::max(gap.error, is_one_sided ? unbounded : std::sqrt(share));
  }
}

bool have_same_numbers(const Value& a, const Value& b) {
  // Narrower numbers are summed in float64, so their order hardly changes the mean or the norm.
  return a.dtype == b.dtype && !a.is_rounded && !b.is_rounded && a.specials == b.specials && a.min == b.min &&
         a.max == b.max && a.min != a.max && a.dtype != DType::float64 && a.dtype != DType::complex128 &&
         relative(a.mean - b.mean, a.rms()) <= 1e-15 && relative(a.l2 - b.l2, a.l2) <= 1e-14;
}

void refine(const numeric::Distance& distance, Both<const Value*> values, Gap& gap) {
  const auto& [a, b] = values;
  const auto count = static_cast<double>(distance.count);
  gap.distance = distance;
  gap.is_reordered = gap.is_reordered && distance.differing > 0;
  gap.has_other_bits = true;
  if (gap.is_masked && (a->min != b->min || gap.scale == 0) && distance.differing > 0) return;
  gap.basis = Basis::elements;
  const double norm =
      gap.is_masked ? gap.scale * std::sqrt(count) : std::max(distance.reference_l2, distance.other_l2);
  gap.error = std::max(relative(distance.error_l2, norm),
                       std::sqrt(static_cast<double>(distance.nonfinite_differing) / count));
  if (gap.has_other_specials) gap.error = unbounded;
  if (distance.differing > 0) gap.error = std::max(gap.error, least_error);
  gap.peak_error = relative(distance.max_absolute, std::max(a->peak(), b->peak()));
}

}  // namespace

void Gap::count_every_bit() {
  if (has_other_bits || has_other_statistics) error = std::max(error, least_error);
}

bool is_mask_value(double number) {
  return number <= -1e8 || number == -65504 || std::abs(number + 1e4) < 50;
}

Gap gap_in_statistics(const Value& a, const Value& b) {
  Gap gap{.scale = std::max(a.rms(), b.rms())};
  if (a.count != b.count) return {.basis = Basis::statistics, .has_other_bits = true, .error = unbounded};
  if (a.hash_kind != 0 && a.hash_kind == b.hash_kind) {
    gap.is_identical = a.key == b.key;
    gap.has_other_bits = !gap.is_identical;
    gap.basis = gap.is_identical ? Basis::hashes : Basis::nothing;
  }
  if (gap.is_identical || !a.has_statistics || !b.has_statistics) return gap;
  gap.basis = Basis::statistics;
  const bool has_huge_numbers = is_mask_value(a.min) || is_mask_value(b.min);
  const auto is_one_sided = [](const Value& value) {
    return !is_mask_value(value.min) || value.max < -value.min / 100;
  };
  if (has_huge_numbers && has_mask(a) && has_mask(b) && is_one_sided(a) && is_one_sided(b)) {
    measure_masked(a, b, gap);
  } else {
    gap.error = error_in_moments(a, b, gap.scale);
  }
  measure_specials(a, b, gap);
  gap.is_reordered = gap.has_other_bits && !gap.is_masked && have_same_numbers(a, b);
  if (is_floating(a.dtype) && is_known(a.l2 - b.l2) && !gap.is_masked && !gap.is_reordered)
    gap.scatter = scatter_in_moments(a, b, gap);
  gap.has_other_bits = gap.has_other_bits || a.dtype != b.dtype ||
                       (a.min != b.min && is_known(a.min - b.min)) ||
                       (a.max != b.max && is_known(a.max - b.max)) || gap.error > 1e-4;
  const auto differs = [](double x, double y) { return x != y && is_known(x - y); };
  gap.has_other_statistics = a.is_rounded == b.is_rounded && (differs(a.mean, b.mean) || differs(a.l2, b.l2));
  return gap;
}

numeric::Distance GapMeter::distance_between(const Tables& tables, Both<const Value*> values) {
  const Both<DType> dtypes{part_of(values[0]->dtype), part_of(values[1]->dtype)};
  for (const size_t side : {0, 1}) readers_.at(side).open(*tables.at(side), *values.at(side));
  numeric::DistanceMeter meter(dtypes[0], dtypes[1]);
  for (uint64_t left = values[0]->count; left > 0;) {
    const uint64_t count = std::min(left, numbers_in_a_piece);
    left -= count;
    Both<std::string_view> pieces;
    Both<std::exception_ptr> failures;
    std::atomic<size_t> next = 0;
    const auto unpack = [&] {
      for (size_t side = next++; side < 2; side = next++) {
        try {
          pieces.at(side) = readers_.at(side).read(count);
        } catch (...) {
          failures.at(side) = std::current_exception();
        }
      }
    };
    // Unpacking is many times slower than reading memory.
    numeric::run_on_threads(std::min<size_t>(2, numeric::threads_for(128 * count)), unpack);
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
    meter.add(std::span(pieces[0]).data(), std::span(pieces[1]).data(), count);
    on_piece_();
  }
  numeric::Distance distance = meter.result();
  for (auto* element : {&distance.worst, &distance.first}) {
    if (*element && values[1]->whole != none)
      (*element)->index = tables[1]->parts[values[1]->part].index_in_whole((*element)->index);
  }
  return distance;
}

Gap GapMeter::measure(const Tables& tables, Both<Index> values) {
  const Both<const Value*> both{&tables[0]->values[values[0]], &tables[1]->values[values[1]]};
  Gap gap = gap_in_statistics(*both[0], *both[1]);
  if (gap.is_identical || !both[0]->is_saved || !both[1]->is_saved || both[0]->count != both[1]->count ||
      both[0]->count == 0)
    return gap;
  try {
    refine(distance_between(tables, both), both, gap);
  } catch (const InputError& error) {
    unchecked_.push_back({"", fmt::format("{}, so only its statistics were compared", error.what())});
  }
  return gap;
}

}  // namespace kautopsy::analysis::comparing
