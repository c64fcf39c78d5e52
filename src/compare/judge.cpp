#include "compare/judge.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "compare/enclosures.h"
#include "compare/quantised.h"
#include "compare/ruling.h"

namespace kautopsy::analysis::comparing {
namespace {

constexpr size_t most_doubts = 64;
constexpr size_t most_remarks = 64;
constexpr uint64_t longest_detour = 32;
// The scalars of a model and of its optimizer are constants, or at most the norms of many numbers.
constexpr double most_noise_in_constants = 0.05;

// The rounding error to assume at the first launch, if earlier ones were not recorded.
double noise_before(const Tables& tables) {
  Both<double> units{};
  bool starts_late = false;
  for (const size_t side : {0, 1}) {
    const LaunchTable& table = *tables.at(side);
    for (const Value& value : table.values) units.at(side) = std::max(units.at(side), unit_of(value.dtype));
    starts_late = starts_late || table.is_selective || table.is_a_block ||
                  (table.entries[0].step != no_step && table.entries[0].step > 0);
  }
  return starts_late ? 2 * std::max(units[0], units[1]) : 0;
}

// Libraries pack and send data in an order of their own. A difference there counts once it is computed with.
bool only_carries(const LaunchPattern& pattern) {
  return pattern.kind == Kind::collective || pattern.own_name == "copy";
}

double largest_size(const LaunchTable& table, Index entry) {
  double size = 0;
  for (Index slot = 0; slot < table.pattern(entry).slots.size(); ++slot) {
    if (const Index value = table.value(entry, slot); value != none)
      size = std::fmax(size, table.values[value].rms());
  }
  return size;
}

bool has_saved_outputs(const LaunchTable& table, Index entry) {
  const LaunchPattern& pattern = table.pattern(entry);
  const bool has_outputs = table.result(entry) != none;
  for (Index slot = 0; slot < pattern.slots.size(); ++slot) {
    const bool is_output = pattern.slots[slot].is_output;
    const Index value = table.value(entry, slot);
    if (pattern.slots[slot].count == 0 || (has_outputs && !is_output)) continue;
    // What is adopted is recorded only once, as the input.
    const bool is_optional = is_output && (has_outputs || pattern.kind == Kind::adopts);
    if (value == none ? !is_optional : !table.values[value].is_saved) return false;
  }
  return true;
}

// Whether the outputs agree only because their inputs' error has shrunk a little, or has gone into a weight.
bool fades(const Evidence& evidence) {
  const double tolerance = evidence.worst.tolerance.expected;
  return tolerance < drift_limit &&
         (evidence.inputs.error < 8 * tolerance || evidence.one.patterns[1]->phase == Phase::optimizer);
}

// Whether the errors of two inputs cancel, as in the division that ends a softmax whose input was shifted.
// Clipping divides gradients by their norm in the same way, but they were wrong all the same.
bool cancels(const Evidence& evidence, const Candidate& candidate) {
  const LaunchPattern& pattern = *evidence.one.patterns[1];
  if (candidate.has_reached_gradients && pattern.phase != Phase::backward) return false;
  // Padding can shift the positions of queries and keys alike, which attention does not notice.
  const bool is_cropped = evidence.one.overlap != Overlap::whole && pattern.kind != Kind::decides;
  return (pattern.kind == Kind::divides || pattern.kind == Kind::multiplies || is_cropped) &&
         evidence.inputs.spoilt_count == 2 && !fades(evidence);
}

// Whether a product of inputs that are far apart has the same statistics down to float32's rounding, as when
// a scale has moved from one factor to the other. That is no chance, so it stands in for equal hashes.
bool is_same_product(const Evidence& evidence) {
  const Kind kind = evidence.one.patterns[1]->kind;
  const double limit = rounding_error(unit_of(DType::float32));
  return (kind == Kind::contracts || kind == Kind::multiplies) && evidence.outputs.size() == 1 &&
         evidence.worst.agrees() && !evidence.worst.exceeds(limit) && evidence.worst.gap.scale > 0 &&
         evidence.inputs.error > 1000 * limit && evidence.one.patterns[1]->phase == Phase::backward;
}

// The terms of a gradient are added up in any grouping, so only the whole sum can be compared.
bool is_other_partial_sum(const Evidence& evidence) {
  const LaunchPattern& pattern = *evidence.one.patterns[1];
  return pattern.phase == Phase::backward && pattern.own_name == "add" && evidence.inputs.arrival &&
         evidence.inputs.candidate == none && !evidence.worst.agrees();
}

class Judge {
 public:
  Judge(const Tables& tables, const CompareOptions& options, GapMeter& meter, Comparison& comparison,
        bool is_across_shapes);

  // False if the two launches turn out to be no pair.
  bool judge_pair(Both<Index> entries, bool is_tentative, Overlap overlap);
  void pass_unmatched(uint8_t side, Index entry);
  // Whether two launches that have changed places with others are at different stages of the computation.
  bool is_fed_otherwise(Both<Index> entries) const;
  // For a launch of B whose partner comes later in A.
  void pass_moved(Index entry) { lineage_.pass_unmatched(1, entry); }
  Judgement finish();

 private:
  Case case_of(Both<Index> entries);
  void heal_inputs(const Case& one);
  bool settle_if_judged(const Case& one);
  void measure_outputs(Evidence& evidence);
  double scalar_noise(const LaunchPattern& pattern) const;
  Agreement follow_candidate(const Evidence& evidence);
  void confirm_use(const Evidence& evidence);
  Index open_candidate(const Evidence& evidence, Candidate candidate);
  void record(const Evidence& evidence, Agreement agreement, Index candidate);
  MatchedPair& add_pair(const Case& one, Agreement agreement, Index candidate);
  void remark(const Candidate& candidate, uint64_t key);
  void doubt(const Candidate& candidate);

  const Tables& tables_;
  const CompareOptions& options_;
  GapMeter& meter_;
  Comparison& comparison_;
  Candidates candidates_;
  Lineage lineage_;
  InputAssessor assessor_;
  Enclosures enclosures_;
  std::unordered_map<uint64_t, Pairing> pairings_;
  std::unordered_map<std::string, uint32_t> names_;
  std::unordered_map<uint64_t, size_t> remarks_;
  size_t first_pair_;
  std::vector<Index> candidates_of_pairs_;
  Index modules_end_ = 0;  // after the last of B's entries that is in a module
  uint64_t step_ = no_step;
  uint64_t collectives_ = 0;
  double last_gradient_size_ = 0;
  bool step_has_collective_ = false;
  Judgement judgement_;
};

Judge::Judge(const Tables& tables, const CompareOptions& options, GapMeter& meter, Comparison& comparison,
             bool is_across_shapes)
    : tables_(tables),
      options_(options),
      meter_(meter),
      comparison_(comparison),
      lineage_(tables, candidates_, noise_before(tables)),
      assessor_(tables, lineage_, candidates_, meter, options),
      enclosures_(tables, candidates_, comparison, is_across_shapes),
      first_pair_(comparison.pairs.size()) {
  for (Index entry = 0; entry < tables[1]->entries.size(); ++entry) {
    if (tables[1]->pattern(entry).is_in_module) modules_end_ = entry + 1;
  }
}

Case Judge::case_of(Both<Index> entries) {
  const Both<const LaunchPattern*> patterns{&tables_[0]->pattern(entries[0]),
                                            &tables_[1]->pattern(entries[1])};
  const uint64_t key =
      (uint64_t{tables_[0]->entries[entries[0]].pattern} << 32) | tables_[1]->entries[entries[1]].pattern;
  auto found = pairings_.find(key);
  if (found == pairings_.end()) found = pairings_.emplace(key, pair_slots(*patterns[0], *patterns[1])).first;
  if (const uint64_t step = tables_[1]->entries[entries[1]].step; std::exchange(step_, step) != step) {
    lineage_.begin_step();
    step_has_collective_ = false;
  }
  return {comparison_.pairs.size(), entries, patterns, found->second, step_has_collective_};
}

MatchedPair& Judge::add_pair(const Case& one, Agreement agreement, Index candidate) {
  candidates_of_pairs_.push_back(candidate);
  if (one.patterns[1]->kind == Kind::collective) {
    ++collectives_;
    step_has_collective_ = true;
  }
  if (const auto& dtypes = one.pairing.other_dtypes)
    remark(candidate_at(one, Reason::dtype),
           (static_cast<uint64_t>((*dtypes)[0]) << 8) + static_cast<uint64_t>((*dtypes)[1]));
  MatchedPair& pair = comparison_.pairs.emplace_back();
  for (const size_t side : {0, 1})
    pair.launches.at(side) = {tables_.at(side)->entries[one.entries.at(side)].site,
                              tables_.at(side)->entries[one.entries.at(side)].launch};
  if (step_ != no_step) pair.step = step_ + tables_[1]->entries[one.entries[1]].pass;
  pair.process = static_cast<uint32_t>(comparison_.processes.size() - 1);
  pair.agreement = agreement;
  pair.is_saved =
      has_saved_outputs(*tables_[0], one.entries[0]) && has_saved_outputs(*tables_[1], one.entries[1]);
  enclosures_.follow(one.entries[1], candidate);
  return pair;
}

void Judge::remark(const Candidate& candidate, uint64_t key) {
  key = Key().add(key).add(static_cast<uint64_t>(candidate.reason)).value();
  if (const auto found = remarks_.find(key); found != remarks_.end()) {
    ++judgement_.remarks[found->second].count;
  } else if (remarks_.size() < most_remarks) {
    remarks_.emplace(key, judgement_.remarks.size());
    judgement_.remarks.push_back({candidate, key});
  }
}

void Judge::doubt(const Candidate& candidate) {
  if (judgement_.doubts.size() < most_doubts) judgement_.doubts.push_back(candidate);
}

// For launches with the same results, whatever their inputs were.
void Judge::heal_inputs(const Case& one) {
  const bool is_other_work =
      !one.pairing.is_same_operator || one.has_unexplained_shapes() ||
      tables_[0]->entries[one.entries[0]].scalars_key != tables_[1]->entries[one.entries[1]].scalars_key;
  for (const auto& [a, b] : one.pairing.inputs) {
    if (a == none || b == none) continue;
    const Both<Index> values{tables_[0]->value(one.entries[0], a), tables_[1]->value(one.entries[1], b)};
    if (values[0] == none || values[1] == none) continue;
    if (lineage_.own(0, values[0]).partner != values[1]) assessor_.heal(values, one.pair);
    const Index candidate = lineage_.own(1, values[1]).candidate;
    if (candidate != none &&
        ((is_other_work && !options_.exact) || candidates_[candidate].state == Candidate::State::doubtful))
      candidates_[candidate].healed_at = one.pair;
  }
}

// Settles a pair without measuring, if its outputs are identical or were judged in the module's last
// operator.
bool Judge::settle_if_judged(const Case& one) {
  std::vector<Both<Index>> outputs;
  bool are_identical = true;
  const bool has_outputs = !one.pairing.outputs.empty() && tables_[1]->result(one.entries[1]) != none;
  for (const auto& [a, b] : has_outputs ? one.pairing.outputs : one.pairing.inputs) {
    if (a == none || b == none) continue;
    const Both<Index> values{tables_[0]->value(one.entries[0], a), tables_[1]->value(one.entries[1], b)};
    if (values[0] == none || values[1] == none) continue;
    const Value& first = tables_[0]->values[values[0]];
    const bool is_identical = first.hash_kind != 0 && first.key == tables_[1]->values[values[1]].key;
    if (!is_identical && (!one.patterns[1]->is_container || lineage_.own(0, values[0]).partner != values[1]))
      return false;
    are_identical = are_identical && is_identical;
    outputs.push_back(values);
  }
  const bool has_other_constants =
      !one.patterns[1]->is_imported &&
      tables_[0]->entries[one.entries[0]].scalars_key != tables_[1]->entries[one.entries[1]].scalars_key;
  if (outputs.empty() || (has_other_constants && !are_identical)) return false;
  Trace worst;
  for (const Both<Index>& values : outputs) {
    if (are_identical) lineage_.set_made(values, one.entries, {});
    const Trace& trace = lineage_.own(0, values[0]);
    if (std::pair(trace.candidate != none, trace.error) >= std::pair(worst.candidate != none, worst.error))
      worst = trace;
  }
  if (are_identical && !candidates_.all().empty()) heal_inputs(one);
  const Agreement agreement = worst.candidate != none ? Agreement::inherited : Agreement::close;
  MatchedPair& pair = add_pair(one, are_identical ? Agreement::identical : agreement, worst.candidate);
  pair.basis = worst.is_by_statistics ? Basis::statistics : Basis::elements;
  if (are_identical) pair.basis = Basis::hashes;
  pair.error = worst.error;
  pair.tolerance = worst.candidate == none ? worst.error : worst.noise;
  return true;
}

double Judge::scalar_noise(const LaunchPattern& pattern) const {
  if (options_.exact) return 0;
  double noise = pattern.is_call ? 4 * lineage_.noise_on_host() : 2 * std::sqrt(lineage_.largest_noise());
  if (pattern.is_call && (pattern.is_in_module || pattern.phase == Phase::optimizer))
    noise = std::min(noise, most_noise_in_constants);
  // One may have been a float, and the other a double.
  return std::max(noise, 2 * unit_of(DType::float32));
}

void Judge::measure_outputs(Evidence& evidence) {
  const Case& one = evidence.one;
  std::vector<Operand>& operands = evidence.inputs.operands;
  std::ranges::stable_sort(operands, {}, &Operand::item);
  const bool is_quantised = one.patterns[0]->quantum != one.patterns[1]->quantum;
  const double quantum = std::max(one.patterns[0]->quantum, one.patterns[1]->quantum);
  for (Operand& operand : operands) {
    if (quantum > 0 && (is_quantised || operand.noise > 0))
      operand.noise = std::hypot(operand.noise, quantisation_noise(*operand.value, quantum));
  }
  const bool is_alike =
      one.pairing.is_same_operator || (is_quantised && one.patterns[0]->kind == one.patterns[1]->kind);
  Operation operation{.kind = is_alike ? one.patterns[1]->kind : Kind::general,
                      .is_forward = one.patterns[1]->phase == Phase::forward,
                      .unit = one.pairing.unit,
                      .other_noise = std::max(evidence.inputs.hidden_noise, evidence.scalars.noise),
                      .least = options_.tolerance};
  if (operation.kind == Kind::divides) operation.recent_noise = lineage_.recent_noise();
  if (one.patterns[1]->has_hidden_inputs) {
    const double size = largest_size(*tables_[1], one.entries[1]);
    operation.hidden_size = std::max(size, std::exchange(last_gradient_size_, size));
  }
  double worst_excess = -1;
  for (const Both<Index>& slots : one.pairing.outputs) {
    if (slots[0] == none || slots[1] == none) continue;
    Output output{slots,
                  {tables_[0]->value(one.entries[0], slots[0]), tables_[1]->value(one.entries[1], slots[1])}};
    if (output.values[0] == none || output.values[1] == none) continue;
    Gap& gap = output.gap = meter_.measure(tables_, output.values);
    const Index item = one.patterns[1]->slots[slots[1]].item;
    std::vector<Operand> own;
    for (const Index wanted : {item, none}) {
      if (item != none)
        std::ranges::copy(std::ranges::equal_range(operands, wanted, {}, &Operand::item),
                          std::back_inserter(own));
    }
    operation.operands = item != none ? own : operands;
    if (options_.exact) gap.count_every_bit();
    if (!options_.exact)
      output.tolerance = tolerance_of(
          operation, gap, {&tables_[0]->values[output.values[0]], &tables_[1]->values[output.values[1]]});
    // The worst output is one beyond any conceivable rounding, or else one beyond the expected.
    double excess = 1 - (1 / (1 + (gap.error / std::max(output.tolerance.expected, least_error))));
    if (!gap.is_identical)
      excess += 1 + (output.agrees() ? 0 : 1) + (output.exceeds(output.tolerance.conceivable) ? 1 : 0);
    if (excess > worst_excess) std::tie(worst_excess, evidence.worst) = std::pair(excess, output);
    evidence.outputs.push_back(output);
  }
}

// A difference that arose while setting up is reported at the launch that first uses it.
void Judge::confirm_use(const Evidence& evidence) {
  const Case& one = evidence.one;
  const Index slot = evidence.inputs.candidate_slot;
  Candidate& candidate = candidates_[evidence.inputs.candidate];
  candidates_.confirm(evidence.inputs.candidate, one.pair);
  candidate.collectives_before = collectives_;
  const bool is_weight =
      slot != none && is_like_weight(*one.patterns[1], slot) && one.patterns[1]->is_in_module;
  const bool is_data = candidate.reason == Reason::input || candidate.reason == Reason::weight ||
                       candidate.reason == Reason::view;
  if (slot == none || (!is_data && (!is_weight || candidate.reason == Reason::seed))) {
    if (candidate.reason == Reason::seed) candidate.related = {1, one.entries[1]};
    return;
  }
  const uint8_t side = candidate.blamed[1] != none ? 1 : 0;
  if (candidate.related.entry == none) candidate.related = {side, candidate.blamed.at(side)};
  comparison_.pairs[candidate.pair].agreement = Agreement::inherited;
  if (is_weight || candidate.reason != Reason::view)
    candidate.reason = is_weight ? Reason::weight : Reason::input;
  candidate.pair = one.pair;
  candidate.entries = candidate.blamed = one.entries;
  candidate.tensor = one.patterns[1]->slots[slot].name;
  candidate.arguments.clear();
  candidate.is_certain = true;
}

Agreement Judge::follow_candidate(const Evidence& evidence) {
  const Case& one = evidence.one;
  const Output& worst = evidence.worst;
  Candidate& candidate = candidates_[evidence.inputs.candidate];
  const auto difference = other_difference(evidence);
  const bool agrees = !evidence.outputs.empty() && worst.agrees();
  const bool is_other_work = difference || !one.pairing.is_same_operator || one.has_unexplained_shapes() ||
                             (one.patterns[0]->program != one.patterns[1]->program &&
                              one.patterns[0]->device != one.patterns[1]->device);
  if (agrees && is_sharp(worst.gap, worst.tolerance) &&
      (is_other_work || cancels(evidence, candidate) || candidate.state == Candidate::State::doubtful)) {
    candidate.healed_at = one.pair;
    return Agreement::close;
  }
  const bool is_same_line = one.patterns[1]->place == tables_[1]->pattern(candidate.entries[1]).place;
  if (difference && !agrees && (difference->reason != candidate.reason || !is_same_line))
    remark(*difference, one.patterns[1]->place + one.patterns[1]->name);
  // Statistics also agree by chance: over a few launches, or in gradients, whose tolerances are wide.
  const bool has_gone_far =
      candidate.inherited_by > longest_detour && one.patterns[1]->phase != Phase::backward;
  if (agrees && candidate.state == Candidate::State::confirmed && (worst.is_cleared() || has_gone_far) &&
      fades(evidence))
    candidate.has_faded = true;
  if (agrees && worst.is_cleared()) return Agreement::close;
  candidate.last_seen_at = one.pair;
  candidate.has_reached_gradients =
      candidate.has_reached_gradients || one.patterns[1]->phase == Phase::backward;
  if (candidate.combines_rows) {
    if (candidate.state == Candidate::State::unused && one.overlap == Overlap::rows)
      candidates_.confirm(evidence.inputs.candidate, one.pair);
  } else if (candidate.state == Candidate::State::unused && !only_carries(*one.patterns[1]) &&
             (one.patterns[1]->is_in_module ||
              (!only_moves(*one.patterns[1]) && one.entries[1] >= modules_end_))) {
    confirm_use(evidence);
  }
  if (candidate.state == Candidate::State::doubtful && worst.exceeds(worst.tolerance.conceivable) &&
      !may_leave_garbage(evidence) && (!candidate.may_be_garbage || !only_moves(*one.patterns[1])))
    candidates_.confirm(evidence.inputs.candidate, candidate.pair);
  if (candidate.pair == one.pair) return Agreement::diverged;
  ++candidate.inherited_by;
  return Agreement::inherited;
}

Index Judge::open_candidate(const Evidence& evidence, Candidate candidate) {
  const LaunchPattern& pattern = *evidence.one.patterns[1];
  const bool is_of_data = candidate.reason == Reason::input || candidate.reason == Reason::weight ||
                          candidate.reason == Reason::view || candidate.reason == Reason::unmatched;
  const bool may_be_set_up = pattern.is_call && !pattern.is_in_module && pattern.phase == Phase::forward;
  if (may_be_set_up &&
      (pattern.kind == Kind::random ||
       (candidate.reason == Reason::shape && only_moves(pattern) && evidence.one.entries[1] < modules_end_) ||
       (is_of_data && (only_moves(pattern) || evidence.one.entries[1] < modules_end_))))
    candidate.state = Candidate::State::unused;
  if (only_carries(pattern) && (candidate.reason == Reason::view || candidate.reason == Reason::input))
    candidate.state = Candidate::State::unused;
  if (candidate.may_be_garbage && candidate.state == Candidate::State::confirmed)
    candidate.state = Candidate::State::doubtful;
  candidate.combines_rows =
      evidence.one.overlap == Overlap::rows_combined && candidate.reason == Reason::shape;
  if (candidate.combines_rows) candidate.state = Candidate::State::unused;
  candidate.has_reached_gradients = pattern.phase == Phase::backward;
  // It starts below the tolerance, so later agreement proves nothing.
  candidate.has_faded =
      (evidence.scalars.has_other_axis && evidence.worst.is_cleared()) ||
      (candidate.reason == Reason::argument && has_other_constant(evidence) && evidence.worst.agrees());
  candidate.collectives_before = collectives_;
  const Index index = candidates_.add(std::move(candidate));
  enclosures_.enclose(index, evidence);
  if (const auto& arrival = evidence.inputs.arrival)
    lineage_.set_judged(arrival->values,
                        {.candidate = index, .error = static_cast<float>(evidence.inputs.error)});
  return index;
}

void Judge::record(const Evidence& evidence, Agreement agreement, Index candidate) {
  const bool is_other_work =
      !evidence.one.pairing.is_same_operator || evidence.inputs.lone || !evidence.scalars.arguments.empty();
  for (const Output& output : evidence.outputs) {
    const bool is_reached = candidate != none && !(agreement == Agreement::diverged ? output.gap.is_identical
                                                                                    : output.is_cleared());
    const double noise = is_reached ? output.tolerance.carried : noise_of(output.gap, output.tolerance);
    lineage_.set_made(output.values, evidence.one.entries,
                      {.candidate = is_reached ? candidate : none,
                       .noise = static_cast<float>(noise),
                       .error = static_cast<float>(output.gap.error),
                       .is_of_other_work = is_other_work && !output.gap.is_identical,
                       .is_by_statistics = output.gap.basis != Basis::elements && !output.gap.is_identical});
  }
  MatchedPair& pair = add_pair(evidence.one, agreement, candidate);
  const Output& worst = evidence.worst;
  pair.basis = worst.gap.basis;
  pair.input_error = static_cast<float>(evidence.inputs.error);
  pair.error = static_cast<float>(worst.gap.error);
  pair.tolerance = static_cast<float>(worst.tolerance.expected);
  if (evidence.outputs.empty()) return;
  const std::string& name = evidence.one.patterns[1]->slots[worst.slots[1]].name;
  const auto [known, is_new] = names_.try_emplace(name, comparison_.tensor_names.size());
  if (is_new) comparison_.tensor_names.push_back(name);
  pair.tensor = known->second;
  if (!worst.gap.distance) return;
  pair.distance = comparison_.distances.size();
  comparison_.distances.push_back(*worst.gap.distance);
}

bool Judge::judge_pair(Both<Index> entries, bool is_tentative, Overlap overlap) {
  // A guess may pair launches that are far apart.
  if (!is_tentative) enclosures_.settle_before(entries[1]);
  Case one = case_of(entries);
  one.overlap = overlap;
  if (settle_if_judged(one)) return true;
  Evidence evidence{
      one, {&tables_[0]->entries[entries[0]], &tables_[1]->entries[entries[1]]}, assessor_.assess(one)};
  const bool may_differ = evidence.entries[0]->scalars_key != evidence.entries[1]->scalars_key ||
                          one.patterns[1]->kind == Kind::exponentiates;
  if (may_differ && one.pairing.is_same_operator)
    evidence.scalars = compare_scalars(tables_, entries, scalar_noise(*one.patterns[1]));
  measure_outputs(evidence);
  if (is_tentative && (evidence.outputs.empty() || !evidence.worst.agrees())) return false;
  if (is_other_partial_sum(evidence)) return false;
  // Different operators may get the same result from different inputs.
  if (is_tentative && !one.pairing.is_same_operator)
    std::tie(evidence.inputs.arrival, evidence.inputs.doubt) = std::pair(std::nullopt, std::nullopt);
  // The host may have computed a scalar from a spoilt result.
  const bool may_inherit =
      (!evidence.scalars.arguments.empty() && evidence.scalars.are_all_real) || !evidence.inputs.is_cleared;
  if (evidence.inputs.candidate == none && may_inherit && !evidence.worst.agrees() &&
      !evidence.inputs.arrival)
    evidence.inputs.candidate = candidates_.live();
  if (is_same_product(evidence) && !options_.exact) {
    heal_inputs(one);
    // What its inputs were thought to carry has not arrived.
    evidence.worst.tolerance = tolerance_after(0, one.pairing.unit, options_.tolerance);
    evidence.outputs = {evidence.worst};
    record(evidence, Agreement::close, none);
    return true;
  }
  if (evidence.inputs.candidate != none) {
    const Agreement agreement = follow_candidate(evidence);
    record(evidence, agreement, agreement == Agreement::close ? none : evidence.inputs.candidate);
    return true;
  }
  Ruling ruling = rule_on(evidence, tables_, options_.exact);
  Index candidate = none;
  if (ruling.candidate && ruling.agreement == Agreement::diverged) {
    candidate = open_candidate(evidence, std::move(*ruling.candidate));
  } else if (ruling.candidate) {
    doubt(*ruling.candidate);
  } else if (const auto difference = other_difference(evidence)) {
    remark(*difference, one.patterns[1]->place + one.patterns[1]->name);
  }
  record(evidence, ruling.agreement, candidate);
  return true;
}

bool Judge::is_fed_otherwise(Both<Index> entries) const {
  for (const size_t side : {0, 1}) {
    const std::vector<Slot>& slots = tables_.at(side)->pattern(entries.at(side)).slots;
    if (slots.empty() || slots[0].is_output || tables_.at(side)->value(entries.at(side), 0) == none)
      return false;
  }
  const Index partner = lineage_.own(0, tables_[0]->value(entries[0], 0)).partner;
  return partner != none && partner != tables_[1]->value(entries[1], 0);
}

void Judge::pass_unmatched(uint8_t side, Index entry) {
  lineage_.pass_unmatched(side, entry);
  comparison_.unmatched.push_back(unmatched_launch(*tables_.at(side), side, entry, comparison_.pairs.size()));
}

Judgement Judge::finish() {
  enclosures_.settle_before(none);
  std::vector<Candidate>& candidates = candidates_.all();
  const Index last_candidate = candidates_of_pairs_.empty() ? none : candidates_of_pairs_.back();
  std::vector<std::optional<Agreement>> rewrites(candidates.size());
  for (Index index = 0; index < candidates.size(); ++index) {
    Candidate& candidate = candidates[index];
    if (candidate.state == Candidate::State::unused && index == last_candidate && !candidate.combines_rows) {
      if (candidate.may_be_garbage) {
        candidate.state = Candidate::State::doubtful;
      } else {
        candidates_.confirm(index, candidate.last_seen_at);
      }
    }
    const bool is_open = candidate.is_healed() && candidate.may_be_unmapped;
    if (!is_open && (candidate.is_healed() || candidate.state == Candidate::State::unused)) {
      rewrites[index] = Agreement::harmless;
      const LaunchPattern& pattern = tables_[1]->pattern(candidate.entries[1]);
      remark(candidate, pattern.name + (candidate.is_healed() ? pattern.place : 0));
    } else if (is_open || candidate.state == Candidate::State::doubtful) {
      rewrites[index] = Agreement::undecided;
      doubt(candidate);
    } else {
      judgement_.divergences.push_back(std::move(candidate));
    }
  }
  for (size_t pair = 0; pair < candidates_of_pairs_.size(); ++pair) {
    if (candidates_of_pairs_[pair] == none) continue;
    Agreement& agreement = comparison_.pairs[first_pair_ + pair].agreement;
    agreement = rewrites[candidates_of_pairs_[pair]].value_or(agreement);
  }
  std::ranges::stable_sort(judgement_.divergences, {}, &Candidate::confirmed_at);
  std::ranges::stable_sort(judgement_.doubts, {}, &Candidate::pair);
  return std::move(judgement_);
}

}  // namespace

UnmatchedLaunch unmatched_launch(const LaunchTable& table, uint8_t side, Index entry, size_t next_pair) {
  const Entry& launch = table.entries[entry];
  return {side,
          {launch.site, launch.launch},
          launch.step != no_step ? std::optional(launch.step + launch.pass) : std::nullopt,
          table.process->rank,
          next_pair};
}

Judgement judge(const Tables& tables, const Alignment& alignment, const CompareOptions& options,
                GapMeter& meter, Comparison& comparison, const std::function<void(uint64_t)>& advance) {
  const bool is_across_shapes =
      std::ranges::any_of(alignment.overlaps, [](Overlap overlap) { return overlap != Overlap::whole; });
  Judge judge(tables, options, meter, comparison, is_across_shapes);
  std::vector<Index> partners_in_a = alignment.partners[1];
  std::vector<bool> is_passed(partners_in_a.size());
  const auto waiting_before = [&](Index end) {
    Index start = end;
    while (start > 0 && !is_passed[start - 1]) --start;
    return std::views::iota(start, end);
  };
  // B's unmatched launches go with the matched one that follows them.
  const auto pass_those_before = [&](Index end) {
    for (const Index entry : waiting_before(end)) {
      is_passed[entry] = true;
      partners_in_a[entry] == none ? judge.pass_unmatched(1, entry) : judge.pass_moved(entry);
    }
  };
  // A factor that B applies earlier in the forward pass comes later in its backward one, to another tensor.
  const auto comes_later_in_b = [&](Index a, Index b) {
    return tables[1]->pattern(b).phase == Phase::backward && !is_passed[b] &&
           judge.is_fed_otherwise({a, b}) &&
           std::ranges::any_of(waiting_before(b), [&](Index entry) { return partners_in_a[entry] != none; });
  };
  for (Index a = 0; a < tables[0]->entries.size(); ++a) {
    Index b = alignment.partners[0][a];
    if (b != none && comes_later_in_b(a, b)) partners_in_a[std::exchange(b, none)] = none;
    bool is_tentative = alignment.is_tentative[a];
    if (b != none) {
      pass_those_before(b);
      is_tentative = is_tentative || (is_passed[b] && judge.is_fed_otherwise({a, b}));
      is_passed[b] = true;
    }
    if (b == none || !judge.judge_pair({a, b}, is_tentative, alignment.overlaps[a])) {
      judge.pass_unmatched(0, a);
      if (b != none) judge.pass_unmatched(1, b);
    }
    advance(1);
  }
  pass_those_before(static_cast<Index>(partners_in_a.size()));
  return judge.finish();
}

}  // namespace kautopsy::analysis::comparing
