// Whether a result is further from float64 than its types explain.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "numeric/distance.h"
#include "probe/audit/accuracy.h"
#include "probe/audit/check.h"

namespace kautopsy::probe::audit {
namespace {

// Narrow types are computed in float32 and rounded a few times. Fast functions in float32 lose some bits.
constexpr double roundings_if_narrow = 4;
constexpr double roundings_if_wide = 512;
constexpr double gain_of_a_norm = 300;
// Beyond this share of a result, an allowance says nothing any more.
constexpr double useless_allowance = 0.25;

// An element may be off by `relative` times its own size and the typical one, and by `absolute`.
struct Allowance {
  double relative = 0;
  double absolute = 0;
  const Values* sensitivity = nullptr;
};

bool is_read(const CallTensor& tensor) { return tensor.role == Role::input || tensor.role == Role::inout; }

double rounding_allowed(double unit) {
  const double single = std::min(unit, numeric::unit_of(DType::float32));
  return std::max(roundings_if_narrow * unit, roundings_if_wide * single);
}

// What adding up the terms of each element one by one can lose.
double summing_allowed(const Reference& reference, const CallTensor& result) {
  const Call& call = reference.call();
  const ErrorGrowth growth = call.facts.error_growth;
  if (call.facts.is_elementwise || call.facts.is_cast) return 0;
  const auto count = static_cast<double>(result.count);
  std::vector<double> sizes{1, 1};
  double indices = 0;
  double longest_side = 0;
  for (const CallTensor& tensor : call.tensors) {
    for (const int64_t side : tensor.shape) longest_side = std::max(longest_side, static_cast<double>(side));
    if (!is_read(tensor)) continue;
    sizes.push_back(static_cast<double>(tensor.count));
    if (!is_floating(tensor.dtype) && size_of(tensor.dtype) > 2) indices = std::max(indices, sizes.back());
  }
  std::ranges::sort(sizes, std::greater());
  const bool gathers = call.facts.flow == Flow::moves && result.is_result;
  double terms = std::max(sizes[0] / count, gathers ? 0 : indices);
  if (growth == ErrorGrowth::contracts || growth == ErrorGrowth::derives)
    terms = std::max(terms, std::sqrt(sizes[0] * sizes[1] / count));
  // Interpolation rounds its positions, which are as large as a side is long.
  if (growth == ErrorGrowth::general || growth == ErrorGrowth::derives)
    terms = std::max(terms, 32 * longest_side);
  // Reductions and products have sums of float32. Scatters and backward formulas may add in a narrow type.
  const bool may_add_narrowly =
      indices > 0 || growth == ErrorGrowth::derives || growth == ErrorGrowth::general;
  const double unit = reference.unit();
  const double narrow_terms = may_add_narrowly ? std::max(sizes[0] / count, gathers ? 0 : indices) : 0;
  return std::max(terms * std::min(unit, numeric::unit_of(DType::float32)), narrow_terms * unit) / 4;
}

// A formula can cancel inside, as 1 + erf(x) and log(1 + x) do. Its error is then in scale with its inputs.
double cancellation_allowed(const Reference& reference) {
  const Call& call = reference.call();
  const ErrorGrowth growth = call.facts.error_growth;
  if (call.facts.flow != Flow::computes || growth == ErrorGrowth::multiplies ||
      growth == ErrorGrowth::contracts || growth == ErrorGrowth::averages || growth == ErrorGrowth::divides)
    return 0;
  double size = 0;
  for (size_t index = 0; index < call.tensors.size(); ++index) {
    if (!is_read(call.tensors[index]) || !is_floating(call.tensors[index].dtype)) continue;
    size = std::max(size, root_mean_square(call.before(index, reference.portion())));
    // A derivative is in scale with its gradient.
    if (call.facts.phase == Phase::backward) break;
  }
  const double unit = reference.unit();
  const double single = roundings_if_narrow * 4 * std::min(unit, numeric::unit_of(DType::float32));
  // A norm divides what is left of a constant row by the root of its epsilon.
  if (growth == ErrorGrowth::normalises && unit > single) return size * single * gain_of_a_norm;
  return size * (growth == ErrorGrowth::general ? std::max(2 * unit, single) : single);
}

// Nothing if all elements are within the allowance. What is not finite is for --nonfinite to judge.
std::optional<AuditFacts> excess_in(const Values& found, const Values& expected, DType dtype,
                                    const Allowance& allowance, double unit) {
  const auto size_at = [&](size_t index) {
    return std::abs(expected[index]) +
           (allowance.sensitivity != nullptr ? (*allowance.sensitivity)[index] / unit : 0);
  };
  double squares = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    const double size = size_at(index);
    if (std::isfinite(size) && !is_mask(expected[index], dtype) && !is_mask(size)) squares += size * size;
  }
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));
  AuditFacts facts{.flaw = Flaw::wrong_result, .dtype = dtype, .examined = expected.size()};
  double worst = 1;
  double error_squares = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    const double error = std::abs(found[index] - expected[index]);
    if (!std::isfinite(error)) continue;
    error_squares += error * error;
    const double allowed = (allowance.relative * (size_at(index) + typical)) + allowance.absolute;
    if (!(error > allowed)) continue;
    ++facts.affected;
    if (error / allowed <= worst) continue;
    worst = error / allowed;
    facts.index = index;
    facts.found = found[index];
    facts.expected = expected[index];
    facts.allowed = allowed;
  }
  facts.relative_error =
      std::sqrt(error_squares / static_cast<double>(expected.size())) / root_mean_square(expected);
  return facts.affected != 0 ? std::optional(facts) : std::nullopt;
}

std::optional<AuditFacts> excess_of_numbers(Reference& reference, size_t tensor, const Values& found) {
  const CallTensor& result = reference.call().tensors[tensor];
  const auto excess = [&](const Allowance& allowance) {
    return excess_in(found, reference.of(tensor), result.dtype, allowance, reference.unit());
  };
  // Some devices flush what is below the smallest normal number.
  Allowance allowance{rounding_allowed(reference.unit()),
                      smallest_number(result.dtype) / numeric::unit_of(result.dtype)};
  if (!excess(allowance)) return std::nullopt;
  allowance.absolute += cancellation_allowed(reference);
  allowance.sensitivity = &reference.sensitivity_of(tensor);
  if (!excess(allowance)) return std::nullopt;
  const double summing = summing_allowed(reference, result);
  allowance.relative += summing;
  if (excess(allowance)) reference.refine();
  auto facts = excess(allowance);
  if (facts || summing < useless_allowance) return facts;
  allowance.relative = useless_allowance;
  if (excess(allowance)) throw Obstacle(fmt::format("its sums are too long for {}", name_of(result.dtype)));
  return std::nullopt;
}

// A tie may go either way, and one tie in a sort can move any index.
std::optional<AuditFacts> excess_of_choices(Reference& reference, size_t tensor, const Values& found) {
  const Values& expected = reference.of(tensor);
  if (found == expected) return std::nullopt;
  reference.refine();
  const Values& sensitivity = reference.sensitivity_of(tensor);
  const Call& call = reference.call();
  if (!call.facts.is_elementwise &&
      std::ranges::any_of(sensitivity, [](double change) { return change != 0; }))
    return std::nullopt;
  AuditFacts facts{.flaw = Flaw::wrong_result, .dtype = call.tensors[tensor].dtype, .examined = found.size()};
  for (size_t index = 0; index < found.size(); ++index) {
    if (found[index] == expected[index] || sensitivity[index] != 0 || facts.affected++ != 0) continue;
    facts.index = index;
    facts.found = found[index];
    facts.expected = expected[index];
  }
  return facts.affected != 0 ? std::optional(facts) : std::nullopt;
}

// Of a decomposition, only the singular values or the real eigenvalues have one right answer.
bool is_unique(const Call& call, size_t tensor) {
  const auto has_floats = [](const CallTensor& one) { return is_read(one) && is_floating(one.dtype); };
  if (call.facts.uniqueness == Uniqueness::spectrum) {
    const std::string name = call.name_of(tensor);
    return name == "S" || name == "eigenvalues";
  }
  // Integers are not nudged, so their ties would go unseen.
  return is_floating(call.tensors[tensor].dtype) || call.facts.error_growth != ErrorGrowth::decides ||
         call.facts.is_elementwise || std::ranges::any_of(call.tensors, has_floats);
}

// A second opinion from the host in the call's own types. Returns false if those explain the result.
bool is_confirmed(const Reference& reference, size_t tensor, const Values& found, const AuditFacts& facts) {
  const Call& call = reference.call();
  const bool is_on_host = std::ranges::all_of(call.tensors, &CallTensor::is_on_host);
  if (is_on_host && call.facts.is_built_in) return true;
  Values again;
  try {
    again = call.repeat({.portion = reference.portion(), .is_wide = false}).at(tensor);
  } catch (const Obstacle&) {
    return true;
  }
  const size_t worst = facts.index.value_or(0);
  const bool agrees = again.size() == found.size() &&
                      std::abs(again[worst] - found[worst]) <= std::abs(facts.found - facts.expected) / 4;
  if (is_on_host && !agrees) throw Obstacle("it gives other results each time");
  return is_on_host || !agrees;
}

}  // namespace

bool judge_result(Reference& reference, size_t tensor, const Values& found) {
  const Call& call = reference.call();
  const CallTensor& result = call.tensors[tensor];
  if (found.size() != reference.of(tensor).size() || !is_unique(call, tensor)) return false;
  auto facts = is_floating(result.dtype) ? excess_of_numbers(reference, tensor, found)
                                         : excess_of_choices(reference, tensor, found);
  if (!facts || !is_confirmed(reference, tensor, found, *facts)) return false;
  facts->tensor = call.name_of(tensor);
  facts->count = result.count;
  if (reference.portion() == Portion::excerpt) facts->index.reset();
  report(call, *facts, fmt::format("{} {}", call.facts.op, name_of(result.dtype)));
  return true;
}

}  // namespace kautopsy::probe::audit
