#include <fmt/core.h>

#include <map>

#include "base/environment.h"
#include "model/kinds.h"
#include "probe/blocks.h"
#include "probe/checks.h"
#include "probe/incidents.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "probe/threads.h"
#include "store/violation_schema.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_different_errors = 400;
constexpr size_t max_different_warnings = 100;

struct KnownOffences {
  std::mutex mutex;
  std::map<std::string, std::optional<uint32_t>> counters;
  const uint64_t time_base_ns = wall_clock_ns() - elapsed_ns();
  size_t errors = 0;
  size_t warnings = 0;
  std::atomic<bool> has_captured = false;
  BlockChange block_change;
};

struct CheckedLaunches {
  Mutex mutex;
  uint64_t count = 0;
  uint64_t open = 0;
  ToolSet tools = 0;
};

// Generated kernels share names, so the text counts too.
std::string lines_key(const std::optional<BadAccess>& access) {
  std::string key;
  for (const SourceLine& line : access ? access->lines : std::vector<SourceLine>())
    key += fmt::format("\n{}:{} {}", line.file, line.line, line.text);
  return key;
}

// Counts it, and says whether it is to be written.
bool admit(const Offence& offence, const std::string& place, std::optional<uint32_t>& counter) {
  auto& known = PerProcess<KnownOffences>::get();
  Notes& notes = recorder().notes;
  const std::lock_guard lock(known.mutex);
  if (known.block_change.has_happened()) {
    known.counters.clear();
    known.errors = known.warnings = 0;
    known.has_captured = false;
  }
  if (const auto found = known.counters.find(place); found != known.counters.end()) {
    if (const auto& repeats = found->second) notes.count(*repeats);
    return false;
  }
  const bool is_warning = is_warning_violation(offence.cause);
  const size_t most = is_warning ? max_different_warnings : max_different_errors;
  if (++(is_warning ? known.warnings : known.errors) > most) {
    unchecked("", fmt::format("the checks' {} after the first {} different ones were not recorded",
                              is_warning ? "warnings" : "errors", most));
    return false;
  }
  if (!is_warning && !is_suppressed(offence) && !admit_finding()) return false;
  counter = known.counters[place] = notes.new_counter();
  if (counter) notes.count(*counter);
  return true;
}

}  // namespace

std::string place_of(const Offence& offence) {
  const Violation& facts = offence.facts;
  // Many kernels share one hash function.
  if (offence.cause == Cause::undefined_arithmetic && facts.access && !facts.access->lines.empty())
    return "arithmetic" + lines_key(facts.access);
  std::string place = fmt::format("{} {} {} {}", static_cast<int>(offence.cause), offence.call,
                                  offence.launch ? offence.launch->op() : "", facts.object.name);
  if (offence.launch && !offence.launch->is_launch())
    place += fmt::format(" {} {}", offence.launch->stack, offence.allocation ? offence.allocation->stack : 0);
  if (offence.cause == Cause::undefined_readback && offence.other_task) place += offence.other_task->op();
  if (!facts.access) return place + fmt::format(" {}", offence.allocation ? offence.allocation->stack : 0);
  place += fmt::format(" {}", facts.access->code_offset.value_or(0));
  const std::string own = lines_key(facts.access);
  if (violation_kind(offence.cause) != "race") return place + own;
  // Either side of a race may be seen first.
  const std::string other = lines_key(facts.other);
  return fmt::format("{} {}{}\n{}", place, offence.other_task ? offence.other_task->op() : "",
                     std::min(own, other), std::max(own, other));
}

bool is_suppressed(const Offence& offence) {
  std::vector<FileLine> places;
  for (const SourceLine& line : lines_of(offence.facts)) places.push_back({line.file, line.line});
  return find_suppression(recorder().config.suppressions, violation_kind(offence.cause),
                          offence.launch ? offence.launch->op() : "", places) != nullptr;
}

// It comes first, so that a reader never sees the incident without it.
void keep_violation(Id incident, Violation facts) {
  facts.incident = incident;
  recorder().log.keep(facts);
}

void report_offence(const Offence& offence, const CaptureMaker& make_capture) {
  const Ref<Stack> stack = offence.call.empty() ? nullptr : current_stack();
  std::optional<uint32_t> counter;
  if (!admit(offence, fmt::format("{} {}", stack ? stack->id : 0, place_of(offence)), counter)) return;
  IncidentDraft draft(offence.cause);
  draft.counter = counter;
  draft.api = offence.api;
  draft.call = offence.call;
  draft.stack = draft.refer_to(stack);
  if (stack) draft.thread = this_thread().id;
  if (offence.launch) {
    draft.blame(offence.launch);
    // Reports are read late, and not in the order of their launches.
    draft.time_ns = PerProcess<KnownOffences>::get().time_base_ns + offence.launch->time_ns;
  }
  Violation facts = offence.facts;
  facts.allocation = draft.refer_to(offence.allocation);
  facts.since = draft.refer_to(offence.since);
  facts.other_task = draft.refer_to(offence.other_task);
  keep_violation(draft.id, facts);
  Evidence evidence{.incident = draft.keep(), .is_final = true};
  if (make_capture && !is_warning_violation(offence.cause) && shows_in_replay(facts) &&
      !is_suppressed(offence) && !PerProcess<KnownOffences>::get().has_captured.exchange(true))
    make_capture(evidence);
  recorder().log.keep(evidence);
}

void count_checked_launch(ToolSet tools) {
  auto& launches = PerProcess<CheckedLaunches>::get();
  const std::lock_guard lock(launches.mutex);
  recorder().log.set(store::Counter::tools_run, launches.tools |= tools);
  recorder().log.set(store::Counter::launches_checked, ++launches.count);
}

void count_open_checks(int change) {
  auto& launches = PerProcess<CheckedLaunches>::get();
  const std::lock_guard lock(launches.mutex);
  recorder().log.set(store::Counter::checks_open, launches.open += change);
}

}  // namespace kautopsy::probe
