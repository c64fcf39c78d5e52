#include "probe/inspect/nonfinite_findings.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

#include "probe/blocks.h"
#include "probe/certain_errors.h"
#include "probe/record/recorder.h"
#include "store/fate_schema.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_errors = 200;
constexpr size_t max_lesser_findings = 200;
constexpr size_t max_captured_errors = 10;
constexpr uint64_t max_listed_consequences = 8;
constexpr size_t max_ancestors = 16;

struct Reported {
  Id incident = 0;
  std::optional<uint32_t> repeats;
};

// A finding whose value the program may yet discard.
struct Undecided {
  bool is_error = false;
  bool awaits_admission = false;  // to --max-findings
  bool is_discarded = false;
  bool is_settled = false;
};

struct Ledger {
  std::map<Id, Undecided> undecided;
  std::atomic<size_t> discarded_errors = 0;
  std::map<std::string, Reported> by_key;
  std::map<Id, uint32_t> consequence_counters;
  size_t errors = 0;
  size_t lesser_findings = 0;
  std::atomic<size_t> captures = 0;
  BlockChange block_change;
};

Ledger& ledger() { return PerProcess<Ledger>::get(); }

void forget_earlier_blocks() {
  Ledger& known = ledger();
  if (!known.block_change.has_happened()) return;
  known.by_key.clear();
  known.captures = known.discarded_errors = known.errors = known.lesser_findings = 0;
}

// Inspection must go on to see an error discarded, so that counts only once it is certain, or the next has
// come.
bool admit_error(bool is_undecided) {
  for (auto& [incident, earlier] : ledger().undecided) {
    if (!earlier.is_discarded && std::exchange(earlier.awaits_admission, false)) admit_finding();
  }
  return is_undecided ? !has_reached_max_findings() : admit_finding();
}

bool has_room_for(Cause cause, bool is_undecided) {
  const bool is_error = cause == Cause::nonfinite_error;
  const size_t limit = is_error ? max_errors : max_lesser_findings;
  if (++(is_error ? ledger().errors : ledger().lesser_findings) <= limit)
    return !is_error || admit_error(is_undecided);
  unchecked("", fmt::format("non-finite {} after the first {} different ones were not recorded",
                            is_error ? "errors" : "notes", limit));
  return false;
}

std::string repeat_key(Cause cause, const Nonfinite& facts, const Inspected& inspected,
                       const std::vector<TaskRef>& rivals) {
  const LiveTask& launch = *inspected.launch;
  const auto kind = fmt::format("{} {}", static_cast<int>(cause), static_cast<int>(facts.value));
  // Each of the suspects sees the value appear.
  std::set<std::string> suspects{launch.op()};
  for (const TaskRef& rival : rivals) suspects.insert(rival->op());
  if (!rivals.empty()) return fmt::format("{} among {}", kind, fmt::join(suspects, " "));
  if (!inspected.place.empty())
    return fmt::format("{} {} {} {}", kind, static_cast<int>(facts.source), launch.op(), inspected.place);
  // One kernel serves many layers, so an error is told apart by where it was launched too.
  return fmt::format("{} {} {} {} {} {}", kind, static_cast<int>(facts.source), facts.was_in_input,
                     cause == Cause::nonfinite_error ? launch.stack : 0, facts.tensor, launch.op());
}

Tensor with_contents(const Operand& operand) {
  Tensor tensor = operand.tensor;
  if (operand.before && tensor.role != Role::output) tensor.before = operand.before->contents;
  if (operand.after) tensor.after = operand.after->contents;
  return tensor;
}

void add_consequence_counter(Incident& incident) {
  incident.consequence_counter = recorder().notes.new_counter();
  if (const auto& counter = incident.consequence_counter)
    ledger().consequence_counters[incident.id] = *counter;
}

}  // namespace

void record_statistics(const Inspected& inspected) {
  Inspection inspection{*inspected.launch, {}};
  inspection.tensors.reserve(inspected.operands.size());
  for (const Operand& operand : inspected.operands) {
    Tensor& tensor = inspection.tensors.emplace_back(with_contents(operand));
    if (!inspected.wants.inputs) tensor.before.reset();
    if (!inspected.wants.outputs) tensor.after.reset();
  }
  recorder().log.add_inspection(inspection, inspected.launch->needs);
}

void count_consequences_of(Incident& incident) {
  const std::lock_guard lock(provenance_mutex());
  add_consequence_counter(incident);
}

void record_rerun(Rerun rerun, const Ref<Stack>& stack) {
  const store::DefinitionRef needed = stack;
  rerun.stack = stack ? stack->id : 0;
  recorder().log.keep(rerun, {&needed, stack ? 1U : 0U});
}

bool is_undecided(Id incident) { return ledger().undecided.contains(incident); }

void record_fate(Id incident, Destination destination, const TaskRef& launch) {
  const auto found = ledger().undecided.find(incident);
  if (found == ledger().undecided.end() || found->second.is_settled) return;
  Undecided& finding = found->second;
  const store::DefinitionRef needed = launch;
  recorder().log.keep(Fate{incident, destination, launch ? launch->id : 0}, {&needed, launch ? 1U : 0U});
  finding.is_discarded = destination == Destination::discarded;
  finding.is_settled = !finding.is_discarded;
  if (!finding.is_error && !is_in_training(destination)) return;
  if (finding.is_discarded) {
    ++ledger().discarded_errors;
    return;
  }
  if (std::exchange(finding.awaits_admission, false)) admit_finding();
  note_certain_error();
}

nonfinite::Reason NonfiniteFindings::reason_for(size_t operand, Special value,
                                                const BySpecial<bool>& was_given) {
  const std::string op = inspected_.launch->op();
  if (value != Special::nan && traits_of(plain_name(op)).infinities == Infinities::at_poles) deepen();
  std::vector<Tensor> tensors(inspected_.operands.size());
  std::ranges::transform(inspected_.operands, tensors.begin(), with_contents);
  return nonfinite::reason_for(
      {op, value, was_given, inspected_.operands[operand].ingredients[value], tensors});
}

Inspected NonfiniteFindings::lasting_copy() {
  deepen();
  Inspected copy = inspected_;
  copy.capture = nullptr;
  for (Operand& operand : copy.operands) operand.memory.reset();
  return copy;
}

Id NonfiniteFindings::keep_again(const Accusation& repeat) {
  inspected_.place += " again";
  return keep(repeat.cause, repeat.operand, repeat.facts, repeat.taints);
}

void NonfiniteFindings::deepen() {
  if (const auto read_again = std::exchange(inspected_.deepen, nullptr)) read_again();
}

void NonfiniteFindings::add_ancestors(std::span<const Taint> taints, Nonfinite& facts,
                                      IncidentDraft& draft) const {
  for (const Taint& taint : taints.first(std::min(taints.size(), max_ancestors))) {
    const ValueOrigin& origin = *taint.origin;
    if (origin.task) recorder().tracker.record(origin.task);
    std::optional<uint64_t> index = taint.first_index;
    if (!index && taint.operand) index = inspected_.operands[*taint.operand].before->first(taint.value);
    facts.ancestors.push_back({taint.tensor, taint.value, origin.source, draft.refer_to(origin.task),
                               draft.refer_to(origin.allocation), index});
    if (!origin.rewriter) continue;
    facts.ancestors.push_back(
        {taint.tensor, taint.value, Source::rewritten, draft.refer_to(origin.rewriter), 0, index});
  }
}

Id NonfiniteFindings::keep(Cause cause, size_t operand, Nonfinite facts, std::span<const Taint> ancestors) {
  const Operand& holder = inspected_.operands[operand];
  const bool asks_for_rivals = cause != Cause::nonfinite_note && inspected_.rivals;
  const std::vector<TaskRef> rivals = asks_for_rivals ? inspected_.rivals(holder) : std::vector<TaskRef>();
  Notes& notes = recorder().notes;
  forget_earlier_blocks();
  const std::string key = repeat_key(cause, facts, inspected_, rivals);
  if (const auto known = ledger().by_key.find(key); known != ledger().by_key.end()) {
    if (const auto& repeats = known->second.repeats) notes.count(*repeats);
    return known->second.incident;
  }
  // What follows from an error that found no room must not become an error of its own.
  const bool is_undecided = inspected_.circumstances.is_followed && cause != Cause::nonfinite_note &&
                            facts.source != Source::received;
  if (!has_room_for(cause, is_undecided)) return next_id();

  IncidentDraft draft(cause);
  if (rivals.empty()) {
    draft.blame(inspected_.launch);
  } else {
    draft.suspect(inspected_.launch, Progress::complete);
    for (const TaskRef& rival : rivals) draft.suspect(rival, rival->progress);
  }
  deepen();
  if (!facts.first_index)
    facts.first_index = (facts.was_in_input ? holder.before : holder.after)->first(facts.value);
  facts.ingredients = holder.ingredients[facts.value];
  facts.lost_epsilon = inspected_.lost_epsilon;
  if (cause == Cause::nonfinite_error) facts.history = inspected_.history;
  for (const Operand& one : inspected_.operands) facts.tensors.push_back(with_contents(one));
  add_ancestors(ancestors, facts, draft);
  draft.nonfinite = std::move(facts);
  draft.counter = notes.new_counter();
  if (const auto& repeats = draft.counter) notes.count(*repeats);
  if (cause == Cause::nonfinite_error || draft.nonfinite->source == Source::received)
    add_consequence_counter(draft);
  const bool is_error = cause == Cause::nonfinite_error;
  if (is_undecided) ledger().undecided[draft.id] = {.is_error = is_error, .awaits_admission = is_error};
  if (cause != Cause::nonfinite_note && new_error_ == 0) inspected_.new_finding = draft.id;
  if (is_error) {
    if (!is_undecided) note_certain_error();
    new_error_ = draft.id;
    deserves_capture_ = rivals.empty();
  }
  ledger().by_key[key] = {draft.id, draft.counter};
  return draft.keep();
}

void NonfiniteFindings::add_consequence(Id incident, const std::string& tensor, Special value,
                                        uint64_t count) {
  const auto counter = ledger().consequence_counters.find(incident);
  if (counter == ledger().consequence_counters.end() || std::exchange(followed_, incident) == incident)
    return;
  if (recorder().notes.count(counter->second) > max_listed_consequences) return;
  const store::DefinitionRef launch = inspected_.launch;
  recorder().log.keep(Consequence{incident, launch->key(), tensor, value, count}, {&launch, 1});
}

void NonfiniteFindings::add_evidence() const {
  if (new_error_ == 0) return;
  Evidence evidence{.incident = new_error_, .is_final = true};
  if (deserves_capture_ && inspected_.capture) {
    if (++ledger().captures <=
        max_captured_errors + std::min<size_t>(ledger().discarded_errors, max_captured_errors)) {
      inspected_.capture(evidence);
    } else {
      evidence.capture_problem =
          fmt::format("only the first {} such errors are captured", max_captured_errors);
    }
  }
  recorder().log.keep(evidence);
}

}  // namespace kautopsy::probe
