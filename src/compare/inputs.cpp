#include "compare/inputs.h"

#include <algorithm>

namespace kautopsy::analysis::comparing {
namespace {

// Below this, as between two runs in float32, other data is far likelier than a flipped decision.
constexpr double least_flipping_noise = 1e-4;

}  // namespace

bool is_sharp(const Gap& gap, const Tolerance& tolerance) {
  return gap.basis == Basis::elements || gap.basis == Basis::hashes || tolerance.expected < sharp_tolerance;
}

double noise_of(const Gap& gap, const Tolerance& tolerance) {
  if (gap.is_identical) return 0;
  const bool is_measured = gap.basis == Basis::elements;
  // The estimate is capped by what the statistics show, or it would grow with every launch.
  const double guess = std::min(tolerance.carried, 32 * gap.scatter);
  return std::min(2.0, is_measured ? gap.error : std::max(2 * gap.error, guess));
}

bool is_like_weight(const LaunchPattern& pattern, Index slot) {
  return pattern.slots[slot].is_weight ||
         (pattern.kind == Kind::contracts && slot > 0 &&
          (pattern.slots[slot].shape.size() <= 2 || pattern.own_name.starts_with("conv")));
}

void InputAssessor::take(Index candidate, Index slot, Inputs& inputs) {
  if (candidate == none || candidates_.stronger(inputs.candidate, candidate) == inputs.candidate) return;
  inputs.candidate = candidate;
  inputs.candidate_slot = slot;
}

void InputAssessor::heal(Both<Index> values, size_t pair) {
  for (const size_t side : {0, 1}) {
    const Trace trace = lineage_.of(side, values.at(side));
    if (trace.candidate == none || options_.exact) continue;
    Candidate& candidate = candidates_[trace.candidate];
    // One view can undo another, and views are not among the launches.
    const bool is_about_order = candidate.reason == Reason::view || candidate.reason == Reason::shape;
    if (trace.through != none || is_about_order) candidate.healed_at = pair;
  }
}

// Whether one run reads a result as it was made, and the other reads it rearranged. Once there is noise,
// comparing the two runs' statistics cannot show that.
bool InputAssessor::is_viewed_otherwise(const Case& one, Both<Index> slots, Both<Index> values) const {
  Both<Trace> traces;
  for (const size_t side : {0, 1}) {
    const Index root = lineage_.root(side, values.at(side));
    if (root == none || tables_.at(side)->values[root].hash_kind == 0 ||
        tables_.at(side)->values[root].is_constant())
      return false;
    traces.at(side) = lineage_.own(side, root);
    if (root != values.at(side)) ++traces.at(side).views;
  }
  return lineage_.are_kin(traces) && traces[0].views + traces[1].views == 1 &&
         one.patterns[0]->slots[slots[0]].shape == one.patterns[1]->slots[slots[1]].shape;
}

// How much the launches that only one run has have changed a value. It compares their input and output
// within that run, which is free of the noise between the runs.
double InputAssessor::inserted_change(Both<Index> values) {
  Both<Trace> traces{lineage_.of(0, values[0]), lineage_.of(1, values[1])};
  if ((traces[0].through == none) == (traces[1].through == none)) return 0;
  const size_t side = traces[0].through != none ? 0 : 1;
  const Index entry = traces.at(side).through;
  LaunchTable* table = tables_.at(side);
  const LaunchPattern& pattern = table->pattern(entry);
  for (Index slot = 0; slot < pattern.slots.size() && !pattern.slots[slot].is_output; ++slot) {
    const Index input = table->value(entry, slot);
    if (input == none) continue;
    traces.at(side) = lineage_.of(side, input);
    const Both<const Value*> ends{&table->values[input], &table->values[values.at(side)]};
    if (traces.at(side).candidate != none || !lineage_.are_kin(traces) ||
        lineage_.own(0, traces[0].source).is_of_other_work || ends[0]->count != ends[1]->count)
      continue;
    // Statistics are used since the elements may have been reordered.
    const double change = gap_in_statistics(*ends[0], *ends[1]).error;
    const double unit = std::max(unit_of(ends[0]->dtype), unit_of(ends[1]->dtype));
    return change > std::max(unit, 4 * rounding_error(unit_of(DType::float32))) + options_.tolerance ? change
                                                                                                     : 0;
  }
  return 0;
}

// Takes the larger of the two values, since errors are relative to that.
Operand InputAssessor::operand_of(Both<Index> values, double noise, Index item) const {
  const Value& a = tables_[0]->values[values[0]];
  const Value& b = tables_[1]->values[values[1]];
  return {a.rms() > b.rms() ? &a : &b, noise, item};
}

// Whether each run has applied one operator of another name, and neither can amplify an error.
bool InputAssessor::come_from_other_activations(const Both<Trace>& traces) const {
  if (traces[0].through == none || traces[1].through == none || traces[0].chain != 1 || traces[1].chain != 1)
    return false;
  const auto is_activation = [](const LaunchPattern& pattern) {
    return pattern.kind == Kind::adds && pattern.phase == Phase::forward && pattern.slots.size() == 2 &&
           pattern.slots[0].count == pattern.slots[1].count;
  };
  const LaunchPattern& a = tables_[0]->pattern(traces[0].through);
  const LaunchPattern& b = tables_[1]->pattern(traces[1].through);
  return is_activation(a) && is_activation(b) && a.name != b.name;
}

bool InputAssessor::comes_from_set_aside(const Both<Trace>& traces) const {
  return std::ranges::any_of(std::array<size_t, 2>{0, 1}, [&](size_t side) {
    const Index through = traces.at(side).through;
    return through != none && tables_.at(side)->entries[through].is_set_aside;
  });
}

// Across shapes, one run may keep the same numbers in a larger tensor, as it does to repeat heads or in a
// cache of fixed size. Then only the results can be compared.
bool InputAssessor::is_only_spread(const Case& one, Both<Index> values) const {
  if (one.overlap == Overlap::whole) return false;
  const bool fit = tables_[0]->values[values[0]].count == tables_[1]->values[values[1]].count;
  return std::ranges::any_of(std::array<size_t, 2>{0, 1}, [&](size_t side) {
    const Index through = lineage_.of(side, values.at(side)).through;
    if (through == none) return false;
    const LaunchPattern& maker = tables_.at(side)->pattern(through);
    // Repeated heads can be as many as padding or a batch would explain, so a fit proves nothing there.
    const bool spreads =
        maker.slots.size() == 2 && (maker.slots[0].count < maker.slots[1].count ||
                                    maker.slots[0].shape.size() > maker.slots[1].shape.size());
    return maker.kind == Kind::moves && (!fit || spreads);
  });
}

Tolerance InputAssessor::tolerance_for(const Case& one, Index slot_index, Both<Index> values) const {
  const Slot& slot = one.patterns[1]->slots[slot_index];
  if (options_.exact) return {};
  const Both<const Value*> both{&tables_[0]->values[values[0]], &tables_[1]->values[values[1]]};
  const Both<Trace> traces{lineage_.of(0, values[0]), lineage_.of(1, values[1])};
  const double unit = std::max(unit_of(both[0]->dtype), unit_of(both[1]->dtype));
  double noise = std::max(traces[0].noise, traces[1].noise);
  if (comes_from_set_aside(traces)) {
    // A gradient that should be 0 is all noise, of the size of the other gradients' rounding.
    const double size = std::max({both[0]->rms(), both[1]->rms(), least_error});
    noise = std::max(
        {noise, lineage_.largest_noise(), std::min(2.0, unit * tables_[1]->largest_gradient / size)});
    return tolerance_after(noise, unit, options_.tolerance);
  }
  if (traces[0].is_known && traces[1].is_known) {
    Tolerance tolerance = tolerance_after(noise, unit, options_.tolerance);
    // Gradients cancel and optimizers jump, but a few forward operators amplify little.
    if (one.patterns[1]->is_call && one.patterns[1]->phase == Phase::forward &&
        !is_like_weight(*one.patterns[1], slot_index) && unit > 0) {
      const double room =
          (is_narrow(std::max(unit, noise / 64)) ? 2 : 8) * (both[0]->is_saved && both[1]->is_saved ? 2 : 1);
      tolerance.conceivable = std::min(tolerance.conceivable, room * tolerance.expected);
    }
    return tolerance;
  }
  if (unit == 0) {
    // Among modules alone, the operator that picks the next token is not recorded.
    const bool may_be_picked = one.patterns[1]->is_container && tables_[1]->follows_outside(one.entries[1]) &&
                               both[0]->count == both[1]->count &&
                               lineage_.forward_noise() > least_flipping_noise;
    const bool may_follow_decision = lineage_.noise_on_host() >= 1 || may_be_picked;
    return {options_.tolerance, may_follow_decision ? unbounded : options_.tolerance, 0};
  }
  const uint64_t step = tables_[1]->entries[one.entries[1]].step;
  if (slot.is_weight && (step == 0 || step == no_step))
    return tolerance_after(noise, unit, options_.tolerance);
  // A dump has no optimizer, and does not say which arguments are weights.
  const bool may_be_updated =
      one.patterns[1]->is_imported && slot_index > 0 && step != tables_[1]->entries[0].step;
  const bool is_from_afar =
      one.follows_collective || one.patterns[0]->is_kernel || slot.is_weight || may_be_updated;
  noise = std::max(noise, is_from_afar ? lineage_.largest_noise() : lineage_.recent_noise(both));
  Tolerance tolerance = tolerance_after(noise, unit, options_.tolerance);
  // The host may have computed it from results, but more often it is data.
  if (one.patterns[0]->kind == Kind::adopts)
    tolerance.expected = tolerance_after(0, unit, options_.tolerance).expected;
  // The operators between modules are not recorded, and pass on whatever has drifted.
  if (one.patterns[1]->is_container && !one.patterns[1]->is_imported && !slot.is_weight &&
      both[0]->count == both[1]->count && lineage_.forward_noise() >= drift_limit)
    tolerance.conceivable = unbounded;
  const bool may_be_older = is_like_weight(*one.patterns[1], slot_index) || !one.patterns[1]->is_in_module ||
                            one.patterns[1]->phase != Phase::forward ||
                            tables_[1]->follows_outside(one.entries[1]);
  const auto may_have_missed_it = [&](const LaunchTable* table) {
    return table->is_selective || (table->is_a_block && may_be_older);
  };
  if (std::ranges::any_of(tables_, may_have_missed_it))
    tolerance.conceivable = std::max(tolerance.conceivable, drift_limit);
  return tolerance;
}

Arrival InputAssessor::arrival_of(const Case& one, Both<Index> slots, const Gap& gap) const {
  const Both<Index> values{tables_[0]->value(one.entries[0], slots[0]),
                           tables_[1]->value(one.entries[1], slots[1])};
  const Both<Trace> traces{lineage_.of(0, values[0]), lineage_.of(1, values[1])};
  const LaunchPattern& pattern = *one.patterns[1];
  const bool is_weight = pattern.slots[slots[1]].is_weight;
  Arrival arrival{{.reason = Reason::input,
                   .pair = one.pair,
                   .entries = one.entries,
                   .blamed = one.entries,
                   .tensor = pattern.slots[slots[1]].name},
                  values,
                  is_weight || gap.is_reordered};
  Candidate& candidate = arrival.candidate;
  if (comes_from_set_aside(traces)) {
    candidate.is_certain = false;
    return arrival;
  }
  Both<bool> has_computed{};
  for (const uint8_t side : {uint8_t{0}, uint8_t{1}}) {
    const Index through = traces.at(side).through;
    if (through == none) continue;
    candidate.related = {side, through};
    const LaunchPattern& maker = tables_.at(side)->pattern(through);
    const bool sets_up_weight =
        pattern.is_in_module && !maker.is_in_module && is_like_weight(pattern, slots[1]);
    const bool only_reorders = maker.kind == Kind::moves && (gap.is_reordered || is_weight);
    has_computed.at(side) = !sets_up_weight && !only_reorders && maker.kind != Kind::adopts;
  }
  const bool was_made = traces[0].is_known && traces[1].is_known;
  const bool is_set_up = traces[1].maker != none && !tables_[1]->pattern(traces[1].maker).is_in_module;
  if (has_computed[0] || has_computed[1]) {
    candidate.reason = has_computed[0] && has_computed[1] ? Reason::other_operator : Reason::unmatched;
    candidate.blamed = {has_computed[0] ? traces[0].through : none,
                        has_computed[1] ? traces[1].through : none};
    candidate.related = {};
    candidate.is_certain =
        candidate.reason == Reason::unmatched || (traces[0].chain == 1 && traces[1].chain == 1);
    arrival.is_decisive = false;
  } else if (is_weight ||
             (is_like_weight(pattern, slots[1]) && (pattern.is_in_module || pattern.is_imported) &&
              (!was_made || is_set_up || candidate.related.entry != none))) {
    candidate.reason = Reason::weight;
  } else if (gap.is_reordered) {
    candidate.reason = Reason::view;
  } else if (!was_made && one.follows_collective && pattern.kind != Kind::adopts) {
    candidate.reason = Reason::received;
  } else if (candidate.related.entry == none) {
    candidate.related = {1, traces[1].maker};
  }
  candidate.may_be_garbage = (candidate.reason == Reason::input || candidate.reason == Reason::received) &&
                             (pattern.kind == Kind::moves || pattern.kind == Kind::collective) &&
                             tables_[1]->allocated_sizes.contains(pattern.slots[slots[1]].size_key());
  return arrival;
}

// For two inputs that have not been compared with each other yet.
void InputAssessor::assess_strangers(const Case& one, Both<Index> slots, Both<Index> values, Inputs& inputs) {
  const Slot& slot = one.patterns[1]->slots[slots[1]];
  const Both<Trace> traces{lineage_.of(0, values[0]), lineage_.of(1, values[1])};
  Gap gap = meter_.measure(tables_, values);
  if (options_.exact) gap.count_every_bit();
  const Tolerance tolerance = tolerance_for(one, slots[1], values);
  const bool is_measured = gap.basis == Basis::elements;
  const bool is_close = gap.error <= tolerance.expected && gap.basis != Basis::nothing;
  gap.is_reordered =
      (gap.is_reordered || is_viewed_otherwise(one, slots, values)) && !(is_measured && is_close);
  const double change = one.pairing.is_same_operator ? inserted_change(values) : 0;
  const bool is_replaced = gap.error > tolerance.expected && come_from_other_activations(traces);
  const bool is_changed = (change > tolerance.expected / 8 && gap.error > change / 2) || is_replaced;
  const bool agrees = is_close && !gap.is_reordered && !is_changed;
  const bool was_made = traces[0].is_known && traces[1].is_known;
  const bool was_changed = traces[0].through != none || traces[1].through != none;
  Trace trace{.candidate = candidates_.stronger(traces[0].candidate, traces[1].candidate),
              .noise = static_cast<float>(noise_of(gap, tolerance)),
              .error = static_cast<float>(gap.error),
              .is_by_statistics = !is_measured};
  // What an operator has saved for its backward pass was never a result, and can be all noise.
  const bool is_saved_state = !was_made && !was_changed && one.patterns[1]->phase == Phase::backward &&
                              !options_.exact && !gap.is_reordered;
  if (agrees && (is_measured || was_changed || trace.candidate == none)) {
    heal(values, one.pair);
    trace.candidate = none;
  }
  if (!was_made && trace.candidate == none && !slot.is_weight && !(agrees && is_sharp(gap, tolerance)))
    trace.candidate = candidates_.live();
  const Candidate doubt{.reason = Reason::input,
                        .pair = one.pair,
                        .entries = one.entries,
                        .blamed = one.entries,
                        .tensor = slot.name};
  if (trace.candidate != none) {
    trace.noise = static_cast<float>(tolerance.carried);
  } else if (agrees || is_saved_state || gap.basis == Basis::nothing) {
    if (!was_made && slot.is_weight && gap.has_other_bits && gap.error < 1e-6 && !is_measured &&
        tables_[0]->values[values[0]].dtype == slot.dtype)
      inputs.other_weight = slot.name;
    if (agrees && change > 0 && tolerance.expected >= sharp_tolerance)
      inputs.doubt = arrival_of(one, slots, gap).candidate;
  } else if (gap.error <= tolerance.conceivable && !gap.is_reordered && !is_changed) {
    inputs.doubt = was_changed ? arrival_of(one, slots, gap).candidate : doubt;
  } else {
    if (!inputs.arrival) inputs.arrival = arrival_of(one, slots, gap);
    inputs.arrival->is_decisive = inputs.arrival->is_decisive || is_replaced;
    // A softmax or a normalisation gives the same result for a shifted input.
    const bool may_undo =
        one.patterns[1]->kind == Kind::exponentiates || one.patterns[1]->kind == Kind::normalises;
    inputs.arrival->is_changed =
        inputs.arrival->is_changed || (is_changed && !may_undo && one.patterns[1]->phase == Phase::forward);
    inputs.error = std::max(inputs.error, gap.error);
    inputs.operands.push_back(operand_of(values, tolerance.carried, slot.item));
    return;
  }
  lineage_.set_judged(values, trace);
}

void InputAssessor::assess_pair(const Case& one, Both<Index> slots, Inputs& inputs) {
  const Both<Index> values{tables_[0]->value(one.entries[0], slots[0]),
                           tables_[1]->value(one.entries[1], slots[1])};
  const Slot& slot = one.patterns[1]->slots[slots[1]];
  if (values[0] == none || values[1] == none) {
    if (slot.count == 0) return;
    inputs.is_cleared = false;
    inputs.hidden_noise = lineage_.largest_noise();
    take(candidates_.live(), slots[1], inputs);
    return;
  }
  const Value& a = tables_[0]->values[values[0]];
  const Value& b = tables_[1]->values[values[1]];
  if (a.is_garbage && b.is_garbage) return;
  if (a.hash_kind != 0 && a.key == b.key) {
    heal(values, one.pair);
    inputs.operands.push_back({&b, 0, slot.item});
    return;
  }
  const auto are_partners = [&] {
    return lineage_.own(0, values[0]).partner == values[1] && lineage_.own(1, values[1]).partner == values[0];
  };
  const bool follows_change =
      lineage_.of(0, values[0]).through != none || lineage_.of(1, values[1]).through != none;
  // Other operators are at different stages of a computation.
  if ((!one.pairing.is_same_operator && follows_change) || is_only_spread(one, values)) {
    const std::optional<SidedEntry> lone = inputs.lone;
    assess_lone(one, 0, slots[0], inputs);
    assess_lone(one, 1, slots[1], inputs);
    inputs.lone = lone;
    return;
  }
  if (!are_partners()) assess_strangers(one, slots, values, inputs);
  if (!are_partners()) return;
  const Trace& trace = lineage_.own(1, values[1]);
  take(trace.candidate, slots[1], inputs);
  if (trace.candidate != none) ++inputs.spoilt_count;
  inputs.error = std::max<double>(inputs.error, trace.error);
  inputs.is_cleared = inputs.is_cleared && !trace.is_by_statistics;
  inputs.operands.push_back(operand_of(values, trace.noise, slot.item));
}

void InputAssessor::assess_lone(const Case& one, size_t side, Index slot, Inputs& inputs) {
  const Index index = tables_.at(side)->value(one.entries.at(side), slot);
  if (index == none) return;
  const Value& value = tables_.at(side)->values[index];
  const Trace trace = lineage_.of(side, index);
  const bool is_stray = !trace.is_known && !value.is_shared;
  take(is_stray ? candidates_.live() : trace.candidate, side == 1 ? slot : none, inputs);
  inputs.operands.push_back({&value, is_stray ? lineage_.recent_noise({&value, &value}) : trace.noise});
  inputs.is_cleared =
      inputs.is_cleared && !trace.is_by_statistics && (one.pairing.is_same_operator || !is_stray);
  inputs.through.at(side) = std::min(inputs.through.at(side), trace.through);
  const bool is_zero = value.is_constant() && value.peak() == 0;
  if (one.pairing.is_same_operator && one.patterns[0]->api == one.patterns[1]->api && !is_zero &&
      !inputs.lone)
    inputs.lone = {static_cast<uint8_t>(side), slot};
}

Inputs InputAssessor::assess(const Case& one) {
  Inputs inputs;
  for (const Both<Index>& slots : one.pairing.inputs) {
    if (slots[0] != none && slots[1] != none) {
      assess_pair(one, slots, inputs);
    } else {
      const size_t side = slots[0] != none ? 0 : 1;
      assess_lone(one, side, slots.at(side), inputs);
    }
  }
  // Some inputs are not recorded: a module's inner results, and what a dump's backward pass had saved.
  const bool is_one_operator = !one.patterns[1]->is_imported && one.patterns[1]->kind != Kind::general;
  if ((one.patterns[1]->is_container && !is_one_operator) || one.patterns[1]->has_hidden_inputs) {
    take(candidates_.live(), none, inputs);
    const bool is_backward = one.patterns[1]->has_hidden_inputs;
    inputs.hidden_noise = std::max(is_backward ? lineage_.forward_noise() : 0, lineage_.recent_noise());
    inputs.is_cleared = inputs.is_cleared && (!is_backward || inputs.hidden_noise == 0);
  }
  return inputs;
}

}  // namespace kautopsy::analysis::comparing
