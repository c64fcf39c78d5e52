#include "compare/ruling.h"

#include <algorithm>

namespace kautopsy::analysis::comparing {
namespace {

// Whether the difference must change the result, even if the statistics do not show it.
bool is_decisive(const Evidence& evidence, const Candidate& difference) {
  if (difference.reason == Reason::argument) {
    const Kind kind = evidence.one.patterns[1]->kind;
    const bool is_factor = kind == Kind::multiplies || kind == Kind::divides;
    const bool may_hide_in_noise = evidence.worst.tolerance.expected >= sharp_tolerance;
    const bool shows = evidence.worst.exceeds(evidence.worst.tolerance.expected);
    return evidence.scalars.has_other_axis ||
           (has_other_constant(evidence) && (may_hide_in_noise || shows)) ||
           (is_factor && evidence.worst.gap.error > evidence.scalars.error / 2 &&
            evidence.scalars.error > rounding_error(evidence.one.pairing.unit));
  }
  if (difference.reason == Reason::operand)
    return difference.tensor.ends_with("bias") || evidence.one.patterns[1]->kind == Kind::contracts;
  return evidence.inputs.arrival && evidence.inputs.arrival->is_decisive;
}

bool is_random(const Evidence& evidence) {
  return evidence.one.patterns[1]->kind == Kind::random || evidence.scalars.has_dropout;
}

Reason reason_without_difference(const Evidence& evidence, const Tables& tables, bool is_exact) {
  const Case& one = evidence.one;
  const Output& worst = evidence.worst;
  const Both<DType> dtypes{tables[0]->values[worst.values[0]].dtype,
                           tables[1]->values[worst.values[1]].dtype};
  if (one.pairing.has_other_shapes && one.pairing.is_same_operator) return Reason::shape;
  if (is_random(evidence) && !worst.gap.has_other_specials) return Reason::seed;
  if (one.patterns[1]->kind == Kind::collective) return Reason::received;
  if (one.patterns[1]->kind == Kind::adopts) return Reason::input;
  if (!evidence.inputs.other_weight.empty()) return Reason::weight;
  if (!one.pairing.is_same_operator) return Reason::other_operator;
  const bool is_beyond_type = is_exact || worst.gap.has_other_specials ||
                              is_floating(dtypes[0]) != is_floating(dtypes[1]) ||
                              (!is_floating(dtypes[0]) && dtypes[0] != dtypes[1]);
  return one.pairing.other_dtypes && is_beyond_type ? Reason::dtype : Reason::computation;
}

// The zeros have two signs and NaN many patterns, which statistics do not tell apart.
bool has_plain_numbers(const Value& value) {
  return !is_floating(value.dtype) || ((value.min > 0 || value.max < 0) && value.specials[0] == 0);
}

// Whether inputs that agree have given results of quite other sizes. Errors are relative to the larger
// tensor, so they stay near 1 however far it goes, and a wide tolerance would cover that.
bool jumps(const Evidence& evidence, const Tables& tables) {
  const Output& worst = evidence.worst;
  const Value& a = tables[0]->values[worst.values[0]];
  const Value& b = tables[1]->values[worst.values[1]];
  const auto [smaller, larger] = std::minmax({a.rms(), b.rms()});
  return larger > 4 * smaller && a.count >= 16 && !worst.gap.is_masked && evidence.inputs.error < 0.1 &&
         worst.exceeds(worst.tolerance.expected) && worst.tolerance.conceivable != unbounded;
}

Ruling rule_on_difference(const Evidence& evidence, Candidate difference) {
  const Output& worst = evidence.worst;
  const bool is_cleared =
      !evidence.outputs.empty() && std::ranges::all_of(evidence.outputs, &Output::is_cleared);
  const bool is_plain = worst.gap.is_identical || worst.tolerance.expected < sharp_tolerance;
  const bool counts =
      is_decisive(evidence, difference) ||
      (!is_plain && !is_cleared && evidence.inputs.arrival && evidence.inputs.arrival->is_changed);
  if (is_cleared && (is_plain || !counts)) return {};
  const double limit = std::min(worst.tolerance.conceivable, 2 * worst.tolerance.expected);
  const bool shows =
      worst.exceeds(evidence.inputs.arrival ? worst.tolerance.expected : limit) || worst.gap.is_reordered;
  if (shows || evidence.outputs.empty() || counts) return {Agreement::diverged, difference};
  if (worst.agrees() && is_sharp(worst.gap, worst.tolerance)) return {};
  return {Agreement::undecided, difference};
}

}  // namespace

Candidate candidate_at(const Case& one, Reason reason) {
  return {.reason = reason, .pair = one.pair, .entries = one.entries, .blamed = one.entries};
}

bool has_other_constant(const Evidence& evidence) {
  return evidence.scalars.constant_error > rounding_error(evidence.one.pairing.unit);
}

std::optional<Candidate> other_difference(const Evidence& evidence) {
  const Inputs& inputs = evidence.inputs;
  if (inputs.arrival) return inputs.arrival->candidate;
  if (!inputs.lone && evidence.scalars.arguments.empty()) return std::nullopt;
  const bool blames_operand = inputs.lone && !has_other_constant(evidence);
  Candidate candidate = candidate_at(evidence.one, blames_operand ? Reason::operand : Reason::argument);
  if (inputs.lone && blames_operand)
    candidate.tensor = evidence.one.patterns.at(inputs.lone->side)->slots[inputs.lone->entry].name;
  candidate.arguments = evidence.scalars.arguments;
  return candidate;
}

bool may_leave_garbage(const Evidence& evidence) {
  const auto& [a, b] = evidence.one.patterns;
  if (!b->is_kernel || evidence.outputs.empty()) return false;
  const Slot& slot = b->slots[evidence.worst.slots[1]];
  const uint64_t work_items = evidence.entries[1]->work_items;
  const bool is_same_work = a->program == b->program && evidence.entries[0]->work_items == work_items;
  // Kernels fill a buffer from its start.
  const auto& distance = evidence.worst.gap.distance;
  if (a->program != b->program && evidence.entries[0]->work_items == work_items && distance &&
      distance->first && distance->first->index < work_items)
    return false;
  return (is_same_work || a->device != b->device) && !slot.is_updated && !slot.shape.empty() &&
         work_items < slot.shape[0];
}

Ruling rule_on(const Evidence& evidence, const Tables& tables, bool is_exact) {
  if (auto difference = other_difference(evidence))
    return rule_on_difference(evidence, std::move(*difference));
  const Inputs& inputs = evidence.inputs;
  if (evidence.outputs.empty()) return {inputs.doubt ? Agreement::undecided : Agreement::close, inputs.doubt};
  const Output& worst = evidence.worst;
  const Tolerance& tolerance = worst.tolerance;
  Candidate candidate = candidate_at(evidence.one, reason_without_difference(evidence, tables, is_exact));
  candidate.tensor = candidate.reason == Reason::weight
                         ? inputs.other_weight
                         : evidence.one.patterns[1]->slots[worst.slots[1]].name;
  candidate.is_certain = inputs.is_cleared || (candidate.reason != Reason::computation &&
                                               candidate.reason != Reason::other_operator);
  for (const size_t side : {0, 1}) {
    if (candidate.reason != Reason::other_operator || inputs.through.at(side) == none ||
        evidence.one.patterns[1]->is_region)
      continue;
    candidate.blamed.at(side) = inputs.through.at(side);
    candidate.is_certain = candidate.is_certain && side == 0;
  }
  const bool has_noise =
      inputs.hidden_noise > 0 ||
      std::ranges::any_of(inputs.operands, [](const Operand& operand) { return operand.noise > 0; });
  // One wrong element among millions hardly moves the norm.
  const bool has_outlier = !has_noise && worst.gap.peak_error > 2 * tolerance.conceivable;
  // Where inputs differ, equal numbers come from an operator that saturates, as Adam's first step does.
  const bool is_reordered = worst.gap.is_reordered && worst.gap.basis != Basis::elements && !has_noise;
  if (worst.exceeds(tolerance.conceivable) || has_outlier || jumps(evidence, tables) ||
      (is_reordered && has_plain_numbers(tables[1]->values[worst.values[1]]))) {
    if (may_leave_garbage(evidence)) candidate.state = Candidate::State::doubtful;
    return {Agreement::diverged, candidate};
  }
  if (is_reordered) {
    candidate.state = Candidate::State::doubtful;
    return {Agreement::diverged, candidate};
  }
  if (worst.gap.basis == Basis::nothing || (is_exact && worst.gap.basis != Basis::elements))
    return {Agreement::undecided, candidate};
  if (inputs.doubt) return {Agreement::undecided, inputs.doubt};
  if (worst.exceeds(tolerance.expected))
    return tolerance.conceivable == unbounded || tolerance.expected > drift_limit
               ? Ruling{Agreement::drifted}
               : Ruling{Agreement::undecided, candidate};
  return {worst.exceeds(drift_limit) ? Agreement::drifted : Agreement::close};
}

}  // namespace kautopsy::analysis::comparing
