#include "compare/tolerance.h"

#include <algorithm>
#include <cmath>

namespace kautopsy::analysis::comparing {
namespace {

// Errors are estimated as typical ones, and this leaves room above them.
constexpr double safety = 3;

// An operator with jumps turns an error of e into jumps in a share e of its elements.
double after_jumps(double noise) { return 2 * std::sqrt(noise); }

double count_ratio(const Value& input, const Value& output) {
  return std::max(
      1.0, static_cast<double>(input.count) / static_cast<double>(std::max<uint64_t>(output.count, 1)));
}

// How an operator's inputs bear on one of its outputs.
class Propagation {
 public:
  Propagation(const Operation& operation, const Gap& gap, const Value& output)
      : noise(operation.other_noise),
        operation_(operation),
        output_(output),
        scale_(std::max(gap.scale, 1e-300)) {
    for (const Operand& operand : operation.operands) {
      noise = std::max(noise, operand.noise);
      terms = std::max(terms, count_ratio(*operand.value, output));
    }
  }

  // The typical relative error of the output.
  double typical();
  // The same if all inputs were summed up into it, where they may cancel.
  double if_summed(double power = 0.5, size_t most_operands = SIZE_MAX) const;
  bool may_divide_by_noise() const;

  double noise;      // of the worst input
  double terms = 1;  // in each of its sums

 private:
  // Cancellation brings out the operator's own rounding too, which grows with the length of a sum.
  double amplified(double error, double gain, double length = 1) const {
    const double own =
        std::max(operation_.unit, std::min(operation_.unit, unit_of(DType::float32)) * std::sqrt(length) / 2);
    return (error * gain) + (own * std::max(gain - 1, 0.0));
  }
  double through_product(bool is_contracted);
  double in_smallest_elements() const;
  double largest_gain(double (*gain_of)(const Value&)) const;

  const Operation& operation_;
  const Value& output_;
  double scale_;
};

double Propagation::if_summed(double power, size_t most_operands) const {
  double error = operation_.other_noise;
  for (const Operand& operand :
       operation_.operands.first(std::min(most_operands, operation_.operands.size()))) {
    const Value& input = *operand.value;
    if (!is_floating(input.dtype)) continue;
    const double ratio = count_ratio(input, output_);
    const double size = is_mask_value(input.min) ? std::abs(input.max) : input.rms();
    error = std::fmax(
        error, amplified(operand.noise, size * std::pow(ratio, power) / scale_, power != 0 ? ratio : 1));
    if (ratio > 1) error = std::max(error, operand.noise);
  }
  return error;
}

double Propagation::through_product(bool is_contracted) {
  std::vector<Operand> factors(operation_.operands.begin(), operation_.operands.end());
  if (factors.size() < 2) return 2 * noise;
  // A bias is the smallest.
  std::ranges::stable_sort(factors, std::greater(),
                           [](const Operand& operand) { return operand.value->count; });
  const auto count = [](const Value& value) {
    return static_cast<double>(std::max<uint64_t>(value.count, 1));
  };
  terms = is_contracted
              ? std::max(1.0, std::sqrt(count(*factors[0].value) * count(*factors[1].value) / count(output_)))
              : 1;
  const double natural = factors[0].value->rms() * factors[1].value->rms() * std::sqrt(terms);
  double error =
      amplified(std::hypot(factors[0].noise, factors[1].noise), std::max(1.0, natural / scale_), terms);
  for (const Operand& rest : std::span(factors).subspan(2))
    error = std::max(error, rest.noise * rest.value->rms() / scale_);
  return std::max(error, operation_.other_noise);
}

double Propagation::largest_gain(double (*gain_of)(const Value&)) const {
  double error = operation_.other_noise;
  for (const Operand& operand : operation_.operands) {
    if (is_floating(operand.value->dtype))
      error = std::max(error, amplified(operand.noise, std::fmax(1.0, gain_of(*operand.value))));
  }
  return error;
}

// A few huge elements can be exact and hide the error of all others, which a reciprocal then brings out.
double Propagation::in_smallest_elements() const {
  double error = 0;
  for (const Operand& operand : operation_.operands) {
    if (operand.value->min > 0)
      error = std::max(error, operand.noise * operand.value->rms() / operand.value->min);
  }
  return std::min(error, operation_.recent_noise);
}

double Propagation::typical() {
  switch (operation_.kind) {
    case Kind::moves:
    case Kind::adopts: return std::max(std::min(if_summed(0), 64 * noise), terms > 1 ? noise : 0);
    case Kind::adds: return if_summed();
    case Kind::averages: return if_summed(-0.5);
    case Kind::multiplies: return through_product(false);
    case Kind::contracts: return through_product(true);
    case Kind::exponentiates: return largest_gain([](const Value& input) { return input.max / 2; });
    case Kind::normalises:
      return largest_gain([](const Value& input) {
        const double offset = input.mean / input.rms();
        // A constant tensor is a weight.
        return std::abs(offset) < 1 - 1e-9 ? 1 / std::sqrt(1 - (offset * offset)) : 1;
      });
    case Kind::derives: return std::max((is_narrow(operation_.unit) ? 2 : 6) * noise, if_summed(0.5, 1));
    case Kind::divides: return std::max(2 * noise, in_smallest_elements());
    default: return 2 * noise;
  }
}

bool Propagation::may_divide_by_noise() const {
  return std::ranges::any_of(operation_.operands, [](const Operand& operand) {
    const Value& input = *operand.value;
    return operand.noise > 0 && !(input.min > input.peak() / 100) && !(input.max < -input.peak() / 100);
  });
}

bool is_index(DType dtype) { return dtype == DType::boolean || (!is_floating(dtype) && size_of(dtype) > 2); }

// Pixels and quantised numbers come from arithmetic in floats, whose last bit decides their rounding.
Tolerance tolerance_of_integers(const Operation& operation, const Gap& gap, Both<const Value*> outputs,
                                double noise) {
  const auto& [a, b] = outputs;
  const bool is_computed =
      operation.kind != Kind::moves && operation.kind != Kind::adopts && operation.kind != Kind::random;
  if (noise > 0 && is_index(a->dtype)) return {operation.least, unbounded, noise};
  const bool may_be_rounded = !is_index(a->dtype) && (is_computed || noise > 0) && a->count == b->count;
  const auto count = static_cast<double>(a->count);
  const bool is_off_by_one =
      gap.distance
          ? gap.distance->max_absolute <= 1 && static_cast<double>(gap.distance->differing) <= count / 20
          : std::abs(a->min - b->min) <= 1 && std::abs(a->max - b->max) <= 1 &&
                gap.error * gap.scale <= 0.5 && std::abs(a->mean - b->mean) <= 0.05 && !gap.is_reordered;
  const double expected = std::max(operation.least, 2 * safety * noise);
  return {expected, std::max({expected, after_jumps(noise), may_be_rounded && is_off_by_one ? gap.error : 0}),
          noise};
}

}  // namespace

// Narrow types are computed in float32, and rounded only a few times.
double rounding_error(double unit) { return (is_narrow(unit) ? 3 : 64) * unit; }

Tolerance tolerance_after(double noise, double unit, double least) {
  const double expected = std::max(rounding_error(unit), least) + (safety * noise);
  return {expected, std::max(2 * expected, after_jumps(std::max(noise, is_narrow(unit) ? 0 : unit))), noise};
}

Tolerance tolerance_of(const Operation& operation, const Gap& gap, Both<const Value*> outputs) {
  Propagation inputs(operation, gap, *outputs[0]);
  if (!is_floating(outputs[0]->dtype) && !is_floating(outputs[1]->dtype))
    return tolerance_of_integers(operation, gap, outputs, inputs.noise);
  const double unit = operation.unit;
  const double hidden_gain = operation.hidden_size / std::max(gap.scale, 1e-300);
  const double typical =
      std::max(inputs.typical(), (inputs.noise + (is_narrow(unit) ? unit : 16 * unit)) * (hidden_gain - 1));
  const bool is_by_statistics = gap.basis != Basis::elements;
  const double long_sums = 4 * std::min(unit, unit_of(DType::float32)) * std::sqrt(inputs.terms);
  const double own = std::max(rounding_error(unit) + long_sums, operation.least);
  // Near 0 a type's errors are absolute, and some devices flush what is below its smallest normal number.
  double smallest = 0;
  for (const Value* output : outputs) {
    if (const auto precision = numeric::precision_of(output->dtype))
      smallest = std::max(smallest, std::ldexp(1.0, precision->least_exponent) / std::max(gap.scale, 1e-300));
  }
  const double luck = outputs[0]->count < 16 ? 2 : 1;
  const double expected = own + (safety * luck * typical) + (2 * unit * smallest);
  // Fast mathematical functions are less exact, and statistics see only a part of that.
  const double room = is_narrow(unit) || operation.least > 0 ? 2 : 16 / (is_by_statistics ? 4.0 : 1.0);
  double conceivable = std::max({2 * expected, room * own, smallest});
  const Kind kind = operation.kind;
  const bool is_bounded = kind == Kind::moves || kind == Kind::adds || kind == Kind::averages ||
                          kind == Kind::multiplies || kind == Kind::contracts;
  const bool is_smooth =
      operation.is_forward && (is_bounded || kind == Kind::exponentiates || kind == Kind::normalises);
  if (is_by_statistics || !is_bounded)
    conceivable =
        std::max(conceivable, std::min(after_jumps(inputs.noise), is_smooth ? 32 * expected : unbounded));
  if (kind == Kind::general) conceivable = std::max(conceivable, safety * inputs.if_summed());
  const bool has_other_indices = std::ranges::any_of(operation.operands, [](const Operand& operand) {
    return operand.noise > 0 && is_index(operand.value->dtype);
  });
  const bool is_rounded_first = is_narrow(unit) && outputs[0]->dtype != outputs[1]->dtype;
  if (has_other_indices || kind == Kind::solves ||
      (kind == Kind::decides && (inputs.noise > 0 || is_rounded_first)) ||
      (kind == Kind::divides && inputs.may_divide_by_noise()))
    conceivable = unbounded;
  return {expected, conceivable, std::max(0.8 * std::min(typical, inputs.noise), unit / 2)};
}

}  // namespace kautopsy::analysis::comparing
