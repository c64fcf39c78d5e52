#include "report/text/text.h"

#include <algorithm>

#include "model/imported.h"
#include "report/text/audit_text.h"
#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::Autopsy;
using analysis::ProcessState;
using analysis::ProcessSummary;
using analysis::Severity;

constexpr size_t notes_in_brief = 20;

void write_overview(Lines& out, const Autopsy& autopsy) {
  for (const Supervision& supervision : autopsy.supervisions)
    out.add("command: {}  ({})", shell_words(supervision.command), outcome_text(supervision));
  for (const ProcessSummary& summary : autopsy.processes) {
    std::string state = summary.state == ProcessState::running ? "still running" : "exited";
    if (is_imported(*summary.process)) state = "imported from " + path_text(summary.process->command.front());
    if (summary.state == ProcessState::ended_abruptly) state = "ended abruptly";
    const uint64_t kept = summary.activity ? summary.activity->launches_kept : summary.launch_count;
    out.add("{}: {}, {}{}", process_title(*summary.process), state,
            counted(summary.launch_count, "launch", "launches"),
            kept < summary.launch_count ? fmt::format(", of which the journal has {}", kept) : "");
  }
}

void write_all_findings(Lines& out, const Autopsy& autopsy, Detail detail, const PrintedFinding* printed) {
  size_t notes = 0;
  for (analysis::FindingGroup& group : analysis::group_findings(autopsy.findings)) {
    const Cause cause = group.front()->incident.cause;
    const bool is_unasked_note =
        analysis::severity_of(cause) == Severity::note && cause != Cause::requested_capture;
    if (is_unasked_note && ++notes > notes_in_brief && detail == Detail::brief) continue;
    const auto known = std::ranges::find_if(group, [printed](const analysis::Finding* finding) {
      return printed != nullptr && printed->is(*finding);
    });
    if (known == group.end()) {
      write_findings(out, group, autopsy);
    } else {
      std::iter_swap(group.begin(), known);
      printed->write_news(out, group, autopsy);
    }
  }
  if (notes > notes_in_brief && detail == Detail::brief)
    out.add("kautopsy: `kautopsy show` has {}", counted(notes - notes_in_brief, "more note"));
}

bool has_error(const Autopsy& autopsy, const ProcessSummary& summary) {
  return std::ranges::any_of(autopsy.findings, [&](const analysis::Finding& finding) {
    return finding.process == summary.process &&
           analysis::severity_of(finding.incident.cause) == Severity::error;
  });
}

std::string_view trouble_of(CaptureReason reason) {
  if (reason == CaptureReason::violation) return "bad access";
  if (reason == CaptureReason::nonfinite) return "error about a non-finite result";
  return reason == CaptureReason::fault ? "fault" : "hang";
}

void write_replay_result(Lines& out, const ReplayResult& replay, bool has_completed) {
  if (has_completed && replay.reason != CaptureReason::requested) {
    out.add(
        "kautopsy: replay: the {} did NOT happen again. The launch may have changed its inputs before they "
        "were saved "
        "(run with --snapshot), or it depends on timing, the device or memory around its buffers",
        trouble_of(replay.reason));
  } else if (replay.compared == 0) {
    if (has_completed)
      out.add("kautopsy: replay: the launch completed; the capture has no outputs to compare with");
  } else if (replay.differing.empty()) {
    out.add("kautopsy: replay: the outputs are the same bytes as in the capture ({})",
            counted(replay.compared, "buffer"));
  } else {
    out.add("kautopsy: replay: the outputs differ from the capture's in {}",
            fmt::join(replay.differing, "; "));
  }
}

std::string verdict_without_errors(const Autopsy& autopsy) {
  if (autopsy.processes.empty()) return "nothing recorded";
  const auto was_interrupted = [](const Supervision& supervision) { return supervision.interrupted_by != 0; };
  if (std::ranges::any_of(autopsy.supervisions, was_interrupted))
    return "interrupted before any fault was found";
  return autopsy.unchecked.empty() ? "no fault found" : "no fault found in what was recorded";
}

void write_unchecked(Lines& out, std::span<const Unchecked> entries) {
  for (const Unchecked& entry : entries)
    out.add_styled({{Style::plain, "kautopsy: "},
                    {Style::warning, "unchecked:"},
                    {Style::plain, " " + joined({entry.op, entry.reason}, ": ")}});
}

}  // namespace

void write_autopsy(Lines& out, const Autopsy& autopsy, Detail detail, const PrintedFinding* printed) {
  if (detail == Detail::full) write_overview(out, autopsy);
  write_all_findings(out, autopsy, detail, printed);
  for (const ProcessSummary& summary : autopsy.processes) {
    const Supervision* supervision = autopsy.supervision_of(*summary.process);
    const bool was_just_shown =
        detail == Detail::brief && supervision != nullptr && supervision->interrupted_by != 0;
    const bool is_busy = summary.activity && summary.activity->in_flight_count > 0;
    if (is_busy && !was_just_shown && !has_error(autopsy, summary)) write_in_flight(out, summary);
  }
  for (const Supervision& supervision : autopsy.supervisions) {
    if (supervision.replay)
      write_replay_result(out, *supervision.replay,
                          supervision.exit_code == 0U && autopsy.count(Severity::error) == 0);
  }
  write_audit_totals(out, autopsy);
  write_suppressions(out, autopsy, detail == Detail::full);
  write_unchecked(out, autopsy.unchecked);
  out.add_styled(
      {{Style::plain, "kautopsy: "},
       {Style::strong, summary_of(autopsy)},
       {Style::plain, autopsy.folder == "-" ? "" : "; the run is in " + path_text(autopsy.folder)}});
}

std::string summary_of(const Autopsy& autopsy) {
  std::string summary = counted(autopsy.launch_count, "launch", "launches");
  if (autopsy.processes.size() > 1) summary += fmt::format(" in {} processes", autopsy.processes.size());
  summary += checked_text(autopsy);
  const size_t errors = autopsy.count(Severity::error);
  summary += ", " + (errors > 0 ? counted(errors, "error") : verdict_without_errors(autopsy));
  if (const size_t warnings = autopsy.count(Severity::warning); warnings > 0)
    summary += ", " + counted(warnings, "warning");
  if (const size_t notes = autopsy.count(Severity::note); notes > 0) summary += ", " + counted(notes, "note");
  summary += suppressed_text(autopsy);
  if (!autopsy.unchecked.empty()) summary += fmt::format(", {} UNCHECKED", autopsy.unchecked.size());
  const auto running = std::ranges::count(autopsy.processes, ProcessState::running, &ProcessSummary::state);
  if (running > 0) summary += fmt::format(", {} still running", counted(running, "process", "processes"));
  return summary;
}

std::string outcome_text(const Supervision& supervision) {
  if (supervision.signal != 0) return "ended by " + signal_name(static_cast<int>(supervision.signal));
  if (supervision.exit_code) return fmt::format("exit status {}", *supervision.exit_code);
  return "no end recorded";
}

void write_in_flight(Lines& out, const ProcessSummary& summary) {
  if (!summary.activity) return;
  const analysis::Activity& activity = *summary.activity;
  const std::string title = process_title(*summary.process);
  if (activity.in_flight_count == 0) {
    out.add("kautopsy: {} has nothing in flight{}", title,
            activity.newest.empty() ? "" : "; its last launches:");
    write_task_table(out, activity.newest);
    return;
  }
  out.add("kautopsy: in flight in {}, as last seen: {}", title, counted(activity.in_flight_count, "task"));
  for (const analysis::TaskView& task : activity.in_flight) {
    write_task_table(out, {&task, 1});
    if (task.progress == Progress::running && !task.arguments.empty())
      out.add("      {}", arguments_in_brief(task));
  }
}

void write_launches(Lines& out, const Autopsy& autopsy, analysis::Symbols& symbols) {
  const auto write_launch = [&out](const analysis::TaskView& launch) {
    write_launch_line(out, launch);
    write_tensor_table(out, "            ", launch.tensors);
  };
  for (const ProcessSummary& summary : autopsy.processes) {
    out.add("launches of {}", process_title(*summary.process));
    analysis::Recording recording(summary.folder);
    analysis::walk_journal(recording, symbols, {.on_task = write_launch});
  }
}

void write_capture(Lines& out, const analysis::CaptureView& capture) {
  out.add("{}, captured {}", task_title(capture.launch),
          capture.reason == CaptureReason::requested ? "on request"
                                                     : fmt::format("after a {}", trouble_of(capture.reason)));
  write_launch_details(out, capture.launch);
  for (size_t index = 0; index < capture.source_files.size(); ++index) {
    const Unit& unit = capture.program.program.units[index];
    out.add("  {:<9} {}", unit.form == CodeFormat::source ? "source" : "binary",
            path_text(capture.source_files[index]));
    if (!unit.options.empty()) out.add("  options   {}", unit.options);
  }
  for (const analysis::StorageView& stored : capture.storages) {
    out.add("  contents of {}", stored.arguments);
    const bool is_original = stored.storage.fidelity == Fidelity::original;
    if (!stored.input.empty())
      out.add("    {}: {}", is_original ? "before the launch" : "as found, maybe overwritten",
              path_text(stored.input));
    if (!stored.output.empty()) out.add("    after the launch: {}", path_text(stored.output));
    if (!stored.storage.problem.empty()) out.add("    missing: {}", stored.storage.problem);
  }
  write_unchecked(out, capture.unchecked);
}

}  // namespace kautopsy::report
