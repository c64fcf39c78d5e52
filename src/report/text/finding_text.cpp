#include <algorithm>
#include <array>
#include <csignal>
#include <set>

#include "analysis/assert_causes.h"
#include "report/text/audit_text.h"
#include "report/text/cause_text.h"
#include "report/text/collective_text.h"
#include "report/text/exception_text.h"
#include "report/text/launch_text.h"
#include "report/text/logged_fault_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/reported_fault_text.h"
#include "report/text/text.h"
#include "report/text/verdict.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::Finding;
using analysis::FindingGroup;
using analysis::TaskView;

constexpr size_t shown_frames = 12;

void write_stack(Lines& out, std::string_view title, const analysis::CallSite& origin) {
  if (origin.stack.size() < 2) return;
  out.add("  {}", title);
  for (const analysis::Location& frame :
       std::span(origin.stack).first(std::min(origin.stack.size(), shown_frames)))
    out.add("    {}", location_text(frame));
  if (origin.stack.size() > shown_frames)
    out.add("    and {}", counted(origin.stack.size() - shown_frames, "more frame"));
}

void write_section(Lines& out, std::string_view title, std::span<const TaskView> tasks) {
  if (tasks.empty()) return;
  out.add("  {}", title);
  write_task_table(out, tasks);
}

void write_bearings(Lines& out, const Finding& finding) {
  const Incident& incident = finding.incident;
  if (incident.cause == Cause::kernel_signal && !incident.address &&
      (incident.signal == SIGSEGV || incident.signal == SIGBUS)) {
    out.add(
        "  address   not told by the processor: it is beyond all memory (a huge index or a wild pointer), or "
        "a misaligned vector");
  }
  if (finding.bearings.empty()) return;
  const analysis::Bearing& nearest = finding.bearings.front();
  out.add("  address   {}", bearing_text(nearest));
  if (nearest.argument.empty() && nearest.memory->origin->own_line) {
    out.add("            which was allocated at {}", own_line_text(*nearest.memory->origin));
  }
  if (!nearest.argument.empty() && nearest.distance < 4 * kibibyte) return;
  // Which buffer is nearest to a wild address is chance, so the arguments are measured too.
  constexpr size_t most = 4;
  for (const analysis::Bearing& other :
       std::span(finding.bearings).first(std::min(finding.bearings.size(), most)).subspan(1)) {
    if (!other.argument.empty()) out.add("            {}", bearing_text(other));
  }
}

void write_capture_line(Lines& out, const Finding& finding) {
  const Evidence& evidence = finding.evidence;
  if (finding.capture.empty()) {
    if (!evidence.capture_problem.empty()) out.add("  capture   none: {}", evidence.capture_problem);
  } else if (!evidence.capture_problem.empty()) {
    out.add("  capture   incomplete: {}", evidence.capture_problem);
  } else {
    out.add("  capture   {}", evidence.capture_has_original_inputs
                                  ? "has the original inputs"
                                  : "has the buffers as they were found, which the launch may have changed");
  }
}

void write_numbers(Lines& out, const Finding& finding) {
  const auto was_read = [](const Tensor& tensor) { return tensor.before.has_value(); };
  if (finding.exception && std::ranges::any_of(finding.exception->facts.tensors, was_read)) {
    out.add("  numbers");
    write_tensor_table(out, "    ", finding.exception->facts.tensors);
  }
  const auto& facts = finding.incident.nonfinite;
  if (!facts) return;
  if (!facts->tensors.empty()) out.add("  numbers");
  write_tensor_table(out, "    ", facts->tensors);
  constexpr double notable_growth = 4;
  const std::vector<Magnitude>& history = facts->history;
  if (history.size() < 2 || history.back().largest <= notable_growth * history.front().largest) return;
  const bool has_steps = history.back().step != 0;
  out.add("  its largest result had grown");
  for (const Magnitude& sample : history)
    out.add("    {} {:<7} {:.4g}", has_steps ? "step" : "launch", has_steps ? sample.step : sample.launch,
            sample.largest);
}

void write_headline(Lines& out, Cause cause, const std::string& message) {
  const Severity severity = severity_of(cause);
  const bool is_note = severity == Severity::note;
  constexpr std::array styles{Style::error, Style::warning, Style::note};
  out.add_styled({{Style::plain, "kautopsy: "},
                  {styles.at(static_cast<size_t>(severity)),
                   is_note ? "note:" : fmt::format("{}: {}:", name_of(severity), kind_of(cause))},
                  {Style::plain, " "},
                  {is_note ? Style::plain : Style::strong, message}});
}

std::string short_title(const Process& process) {
  return process.rank ? labelled("rank ", process.rank) : process_title(process);
}

// Ranks need not run in step, so the finding that came first may not be the earliest in training.
void write_earliest_step(Lines& out, const FindingGroup& group) {
  const auto step_of = [](const Finding* finding) {
    return finding->culprit ? finding->culprit->task.step.value_or(UINT64_MAX) : UINT64_MAX;
  };
  const Finding* earliest = std::ranges::min(group, {}, step_of);
  if (step_of(earliest) < step_of(group.front()))
    out.add_field("earliest",
                  fmt::format("step {}, on {}", step_of(earliest), short_title(*earliest->process)));
}

void write_processes(Lines& out, const FindingGroup& group, bool shows_first) {
  std::set<const Process*> processes;
  std::set<uint32_t> ranks;
  std::set<uint32_t> pids;
  for (const Finding* finding : group) {
    const Process& process = *finding->process;
    processes.insert(&process);
    (process.rank ? ranks : pids).insert(process.rank.value_or(process.pid));
  }
  if (processes.size() < 2) return;
  const std::string shown = short_title(*group.front()->process);
  out.add_field(
      ranks.empty() ? "processes" : "ranks",
      fmt::format("{}: {} processes have this{}",
                  joined({ranges_text(ranks), labelled(ranks.empty() ? "" : "process ", ranges_text(pids))}),
                  processes.size(), shows_first ? ", and the details are those of " + shown : ""));
  if (shows_first) write_earliest_step(out, group);
}

// Many failed calls or wasted allocations are one line, and then a line for each place.
void write_tally(Lines& out, const FindingGroup& group) {
  constexpr size_t most = 8;
  const Finding& first = *group.front();
  std::vector<std::pair<std::string, uint64_t>> places;
  uint64_t total = 0;
  for (const Finding* finding : group) {
    const auto memory = finding->violation ? finding->violation->memory : nullptr;
    std::string place = at_text(memory ? memory->origin : finding->origin);
    if (memory)
      place += (finding->count > 1 ? ", the first of " : ", of ") + size_text(memory->allocation.size);
    auto known = std::ranges::find(places, place, &std::pair<std::string, uint64_t>::first);
    if (known == places.end()) known = places.insert(known, {std::move(place), 0});
    known->second += finding->count;
    total += finding->count;
  }
  const Cause cause = first.incident.cause;
  const bool is_one_line = places.size() == 1 && !is_waste(cause);
  write_headline(
      out, cause,
      is_waste(cause)
          ? fmt::format("{} allocations were never {}", total, cause == Cause::leak ? "released" : "used")
          : fmt::format("{}{}, {} times", message_of(first), is_one_line ? places.front().first : "", total));
  write_processes(out, group, false);
  if (is_one_line) return;
  std::ranges::stable_sort(places, std::greater(), &std::pair<std::string, uint64_t>::second);
  for (const auto& [place, count] : std::span(places).first(std::min(places.size(), most)))
    out.add("    {}{}", counted(count, is_waste(cause) ? "allocation" : "call"), place);
  if (places.size() > most)
    out.add("  `kautopsy show --json` has the other {}", counted(places.size() - most, "place"));
}

void write_note(Lines& out, const FindingGroup& group, const analysis::Autopsy& autopsy) {
  const Finding& finding = *group.front();
  std::string place = at_text(finding.origin);
  if (const auto& launch = finding.culprit; launch && finding.incident.nonfinite && !launch->is_framework())
    place = labelled("; enqueued at ", own_line_text(*launch->origin));
  write_headline(
      out, finding.incident.cause,
      message_of(finding) + place + (finding.count > 1 ? fmt::format(", {} times", finding.count) : ""));
  write_processes(out, group, true);
  out.add_block("    ", finding.incident.log);
  write_ancestors(out, finding);
  if (!finding.evidence.capture_problem.empty()) write_capture_line(out, finding);
  for (const NextStep& step : next_steps(finding, autopsy))
    out.add_styled({{Style::plain, "  to " + step.purpose + ":  "}, {Style::command, step.command}});
}

}  // namespace

void write_finding(Lines& out, const Finding& finding, const analysis::Autopsy& autopsy) {
  write_findings(out, {&finding}, autopsy);
}

void write_findings(Lines& out, const FindingGroup& group, const analysis::Autopsy& autopsy) {
  const Finding& finding = *group.front();
  const Incident& incident = finding.incident;
  if (group.size() > 1 && analysis::is_tallied(incident.cause)) {
    write_tally(out, group);
    return;
  }
  if (severity_of(incident.cause) == Severity::note) {
    write_note(out, group, autopsy);
    return;
  }
  write_headline(out, incident.cause, message_of(finding));
  write_processes(out, group, true);
  if (finding.count > 1 && finding.report) out.add("  repeats   it was reported {} times", finding.count);
  if (finding.count > 1 && !finding.report && !finding.violation && !finding.audit)
    out.add("  repeats   {} did this in all", counted(finding.count, "launch", "launches"));
  if (incident.nonfinite || incident.cause == Cause::later_call) out.add_block("  ", incident.log);
  if (finding.logged) write_logged_fault(out, *finding.logged);
  if (const Finding* cause = analysis::nonfinite_behind(finding, autopsy))
    out.add_field("cause", "probably that " + message_of(*cause));
  write_audit(out, finding);
  write_exception(out, finding);
  write_violation(out, finding);
  write_ancestors(out, finding);
  if (const std::string fate = fate_text(finding); !fate.empty()) out.add_field("fate", fate);
  write_bearings(out, finding);
  if (finding.gate) write_place(out, "made", *finding.gate->origin);
  if (finding.report) {
    write_report(out, finding);
  } else if (is_only_logged(finding)) {
    if (finding.process->pid != 0 || finding.process->rank)
      out.add_field("where", process_title(*finding.process));
  } else if (finding.drift) {
    write_place(out, "updated", *finding.origin);
  } else if (finding.mismatch) {
    write_mismatch(out, *finding.mismatch);
  } else if (const auto& culprit = finding.culprit) {
    write_launch_details(out, *culprit);
    write_numbers(out, finding);
    // A kernel's own thread has only the driver's frames.
    if (incident.signal != 0 && culprit->is_framework()) write_stack(out, "crashed in", *finding.origin);
    write_stack(out, fmt::format("{} from", launch_verb(*culprit)), culprit->site());
  } else if (finding.violation) {
    write_stack(out, "called from", *finding.origin);
    if (const auto& memory = finding.violation->memory; memory && is_waste(incident.cause))
      write_stack(out, "allocated from", *memory->origin);
  } else {
    if (incident.cause != Cause::kernel_signal)
      write_place(out, incident.signal != 0 ? "crashed" : "reported", *finding.origin);
    out.add("  where     {}{}", process_title(*finding.process),
            incident.thread != 0 ? fmt::format(", thread {}", incident.thread) : "");
    if (incident.signal != 0 && incident.cause != Cause::kernel_signal)
      write_stack(out, "stack", *finding.origin);
    write_numbers(out, finding);
  }
  if (!finding.suspects.empty()) out.add("  suspects");
  for (const TaskView& suspect : finding.suspects) {
    write_task_table(out, {&suspect, 1});
    if (!suspect.arguments.empty()) out.add("      {}", arguments_in_brief(suspect));
  }
  if (incident.suspect_count > finding.suspects.size())
    out.add("    and {} more", incident.suspect_count - finding.suspects.size());
  write_section(out, finding.culprit || !finding.suspects.empty() ? "launches just before" : "last launches",
                finding.before);
  write_section(out, "also running, and not blamed", finding.bystanders);
  write_consequences(out, finding);
  write_capture_line(out, finding);
  for (const NextStep& step : next_steps(finding, autopsy)) {
    out.add("  to {}:", step.purpose);
    out.add_styled({{Style::plain, "    "}, {Style::command, step.command}});
  }
}

}  // namespace kautopsy::report
