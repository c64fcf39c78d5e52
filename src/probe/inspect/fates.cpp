#include "probe/inspect/fates.h"

#include <algorithm>

#include "model/imported.h"

namespace kautopsy::probe {
namespace {

// A sum over a long loop holds all of its terms' values.
constexpr size_t max_copies_in_a_memory = 2048;

bool covers(Range outer, Range inner) { return outer.begin <= inner.begin && inner.end <= outer.end; }

bool overlaps(Range one, Range other) { return one.begin < other.end && other.begin < one.end; }

// As in `x[x.isnan()]`, by which a program counts them. Neither tensor's fate depends on the other's.
bool only_picks_them_out(const Inspected& inspected) {
  const std::vector<Operand>& operands = inspected.operands;
  if (inspected.circumstances.flow != Flow::moves || operands.size() != 3) return false;
  const Operand& result = operands.back();
  return operands[1].tensor.dtype == DType::boolean && result.after &&
         has_exact_counts(result.after->contents) && result.after->nonfinite() == result.extent.rows &&
         operands[0].tensor.shape == operands[1].tensor.shape && result.tensor.shape.size() == 1 &&
         !inspected.is_elementwise && inspected.scalars.empty();
}

Hideout hideout_of(const Inspected& inspected, const Result& result) {
  const Operand& output = inspected.operands[result.operand];
  const bool is_counted = output.after && has_exact_counts(output.after->contents);
  const uint64_t count = is_counted ? output.after->count(result.value) : UINT64_MAX;
  return {output.memory.value_or(MemoryRef{}).key, range_of(output), result.value,
          only_picks_them_out(inspected) ? 0 : count};
}

}  // namespace

// Of one finding, which stands for all the values that were made in one place.
struct Fates::Verdict {
  Id incident = 0;
  bool is_discarded = false;  // its first value
  bool is_certain = false;
};

// All that follows from one launch's value.
struct Fates::Trail {
  std::shared_ptr<Verdict> verdict;
  ValueOriginRef origin;             // null for a warning, whose value keeps an older one
  std::optional<Accusation> repeat;  // in case it does harm where the first value did not
  bool is_recomputed = false;
  bool is_exact = false;
  size_t loose_copies = 0;
  TaskRef discarder;
};

std::shared_ptr<Fates::Trail> Fates::new_trail(const Accusation& accusation, Id incident) {
  const auto [entry, is_first] = verdicts_.try_emplace(incident);
  std::shared_ptr<Verdict>& verdict = entry->second;
  if (is_first) verdict = std::make_shared<Verdict>(incident);
  const bool is_error = accusation.cause == Cause::nonfinite_error;
  if (verdict->is_certain) {
    if (is_error) accusation.origin->error = verdict->incident;
    return nullptr;
  }
  return std::make_shared<Trail>(verdict, is_error ? accusation.origin : nullptr,
                                 is_first ? std::nullopt : std::optional(accusation),
                                 !is_first && accusation.inspected.is_recomputation, accusation.is_exact);
}

void Fates::add_copy(const std::shared_ptr<Trail>& trail, const Hideout& hideout) {
  std::vector<Copy>& copies = copies_[hideout.memory];
  if (copies.size() >= max_copies_in_a_memory) {
    settle(*trail, Destination::unknown, nullptr);
    return;
  }
  copies.push_back({trail, hideout.range, hideout.value, hideout.count});
  if (hideout.count != 0) ++trail->loose_copies;
}

void Fates::begin(const Accusation& accusation, Id incident, std::span<const Hideout> hideouts) {
  const auto trail = new_trail(accusation, incident);
  if (!trail) return;
  for (const Hideout& hideout : hideouts) add_copy(trail, hideout);
}

void Fates::release(Copy& copy, uint64_t elements) {
  if (copy.loose == 0) return;
  copy.loose -= std::min(copy.loose, elements);
  if (copy.loose != 0) return;
  --copy.trail->loose_copies;
  touched_.push_back(copy.trail);
}

void Fates::settle(Trail& trail, Destination destination, const TaskRef& launch) {
  Verdict& verdict = *trail.verdict;
  if ((trail.is_recomputed && destination == Destination::unknown) || std::exchange(verdict.is_certain, true))
    return;
  if (trail.repeat && verdict.is_discarded) {
    Accusation& repeat = *trail.repeat;
    NonfiniteFindings findings(repeat.inspected);
    verdict.incident = findings.keep_again(repeat);
    findings.add_evidence();
    if (trail.origin) trail.origin->error = verdict.incident;
  }
  record_fate(verdict.incident, destination, launch);
}

void Fates::read(const Inspected& inspected, const Operand& input, std::vector<Copy>& met) {
  const Range range = range_of(input);
  const Reading* reading = input.before && input.before->contents.statistics ? input.before.get() : nullptr;
  const bool is_counted = reading != nullptr && has_exact_counts(reading->contents);
  const bool has_finite_results = std::ranges::none_of(
      inspected.operands, [](const Operand& operand) { return has_nonfinite(operand.after); });
  for (Copy& copy : copies_.at(input.memory.value_or(MemoryRef{}).key)) {
    if (copy.trail->verdict->is_certain || !overlaps(range, copy.range)) continue;
    const bool is_whole = covers(range, copy.range);
    // Without a reading, only the results can tell whether an assignment has left anything.
    const bool is_absent = reading != nullptr
                               ? reading->count(copy.value) == 0 && (is_counted || reading->nonfinite() == 0)
                               : copy.overwriter && has_finite_results;
    if (is_absent && is_whole && input.is_dense && copy.overwriter) {
      copy.trail->discarder = copy.overwriter;
      release(copy, UINT64_MAX);
    }
    if (is_absent || (reading == nullptr && !is_whole) ||
        (inspected.disposal == Disposal::tests && has_finite_results))
      continue;
    met.push_back(copy);
    if (only_picks_them_out(inspected)) continue;
    const uint64_t seen = is_counted ? reading->count(copy.value) : 0;
    release(copy, is_whole && (input.is_dense || !is_counted) ? UINT64_MAX : seen);
  }
}

void Fates::overwrite(const Inspected& inspected, const Operand& output) {
  const bool assigns = inspected.circumstances.flow == Flow::moves;
  std::erase_if(copies_.at(output.memory.value_or(MemoryRef{}).key), [&](Copy& copy) {
    if (!overlaps(range_of(output), copy.range)) return false;
    if (!output.is_dense || !covers(range_of(output), copy.range)) {
      if (assigns) copy.overwriter = inspected.launch;
      return copy.trail->verdict->is_certain;
    }
    if (copy.loose != 0 && assigns) copy.trail->discarder = inspected.launch;
    if (copy.loose != 0 && !assigns) settle(*copy.trail, Destination::unknown, nullptr);
    release(copy, UINT64_MAX);
    return true;
  });
}

void Fates::carry_on(const Inspected& inspected, const Judged& judged, const Copy& met) {
  Trail& trail = *met.trail;
  if (inspected.destination != Destination::unknown) {
    settle(trail, inspected.destination, inspected.launch);
    return;
  }
  const bool has_numbers = std::ranges::any_of(inspected.operands, [](const Operand& operand) {
    return is_written(operand.tensor.role) && is_floating(operand.tensor.dtype);
  });
  const bool discards = (inspected.disposal == Disposal::discards && has_numbers) ||
                        (inspected.disposal == Disposal::discards_neginf && met.value == Special::neginf);
  bool is_passed_on = false;
  for (const Result& result : judged.results) {
    // Where several values meet, nothing tells whose a result is.
    if (discards && result.origin != trail.origin && result.value != met.value) continue;
    is_passed_on = true;
    if (inspected.operands[result.operand].is_weight) settle(trail, Destination::weight, inspected.launch);
    if (!trail.verdict->is_certain) add_copy(met.trail, hideout_of(inspected, result));
  }
  if (is_passed_on) return;
  // Finite results of a true infinity are the true limits.
  if (discards || (trail.is_exact && has_numbers && met.value != Special::nan &&
                   inspected.circumstances.flow == Flow::computes)) {
    trail.discarder = inspected.launch;
  } else {
    settle(trail, Destination::absorbed, inspected.launch);
  }
}

void Fates::follow(Inspected& inspected, Judged& judged, NonfiniteFindings& findings) {
  const auto holds_copies = [&](const Operand& operand) {
    return operand.memory && has_copy_in(operand.memory->key);
  };
  std::vector<Copy> met;
  for (const Operand& operand : inspected.operands) {
    const Role role = operand.tensor.role;
    const bool is_read =
        role != Role::output && (role != Role::workspace || inspected.destination == Destination::loss);
    if (is_read && holds_copies(operand)) read(inspected, operand, met);
  }
  for (const Operand& operand : inspected.operands) {
    if (is_written(operand.tensor.role) && holds_copies(operand)) overwrite(inspected, operand);
  }
  const auto identity = [](const Copy& copy) { return std::pair(copy.trail.get(), copy.value); };
  std::ranges::sort(met, {}, identity);
  met.erase(std::ranges::unique(met, {}, identity).begin(), met.end());
  for (const Copy& copy : met) carry_on(inspected, judged, copy);

  for (auto& [accusation, incident] : judged.doubts) {
    const auto known = verdicts_.find(incident);
    if (known != verdicts_.end() && !known->second->is_certain)
      accusation.inspected = findings.lasting_copy();
    const auto trail = new_trail(accusation, incident);
    for (const Result& result : trail ? std::span(judged.results) : std::span<Result>()) {
      if (result.origin != accusation.origin) continue;
      if (inspected.operands[result.operand].is_weight) settle(*trail, Destination::weight, inspected.launch);
      add_copy(trail, hideout_of(inspected, result));
    }
  }
  for (const std::shared_ptr<Trail>& trail : std::exchange(touched_, {})) {
    Verdict& verdict = *trail->verdict;
    if (trail->loose_copies == 0 && !trail->repeat && !verdict.is_certain &&
        !std::exchange(verdict.is_discarded, true))
      record_fate(verdict.incident, Destination::discarded, trail->discarder);
  }
}

void Fates::forget(uint64_t memory) {
  const auto entry = copies_.extract(memory);
  if (!entry) return;
  for (const Copy& copy : entry.mapped()) {
    if (copy.loose != 0) settle(*copy.trail, Destination::unknown, nullptr);
  }
}

void Fates::forget_all() {
  while (!copies_.empty()) forget(copies_.begin()->first);
}

}  // namespace kautopsy::probe
