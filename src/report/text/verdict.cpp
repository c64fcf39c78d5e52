#include "report/text/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/assert_causes.h"
#include "model/imported.h"
#include "model/kinds.h"
#include "report/text/audit_text.h"
#include "report/text/collective_text.h"
#include "report/text/exception_text.h"
#include "report/text/launch_text.h"
#include "report/text/logged_fault_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/reported_fault_text.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::Finding;

std::string signal_text(const Incident& incident) {
  std::string text = signal_name(incident.signal);
  if (!incident.address) return text;
  std::string_view access = "at";
  if (incident.access == Access::read) access = "reading";
  if (incident.access == Access::write) access = "writing";
  if (incident.access == Access::execute) access = "jumping to";
  return fmt::format("{} {} {:#x}", text, access, *incident.address);
}

std::string device_error_text(const Incident& incident) {
  return incident.error_name.starts_with("error")
             ? incident.error_name
             : fmt::format("{} ({})", incident.error_name, incident.error_code);
}

// Extensions launch kernels between a framework's operators, where the framework does not see them.
bool may_be_between_operators(const Incident& incident) {
  return runtime_named(incident.api).is_framework && incident.culprit == 0 &&
         (incident.cause == Cause::later_call || incident.cause == Cause::timeout);
}

std::string subject(const Finding& finding) {
  if (const uint64_t count = finding.incident.suspect_count; may_be_between_operators(finding.incident)) {
    constexpr std::string_view other = "a kernel that no operator launched";
    if (count == 0) return std::string(other);
    if (count == 1 && !finding.suspects.empty() && finding.suspects.front().is_framework())
      return fmt::format("{}, or {},", subject_of(finding.suspects.front()), other);
    return fmt::format("one of {}, or {},", counted(count, "suspect"), other);
  }
  if (finding.culprit) return subject_of(*finding.culprit);
  if (finding.incident.culprit != 0) return "a launch whose record is lost";
  if (finding.incident.suspect_count > 0)
    return fmt::format("one of {}", counted(finding.incident.suspect_count, "suspect"));
  return finding.incident.op.empty()
             ? "a kernel that was not recorded"
             : fmt::format("kernel {}, in a launch that was not recorded,", finding.incident.op);
}

std::string rerun_with(const Finding& finding, const analysis::Autopsy& autopsy, std::string_view flags,
                       std::string_view verb) {
  const Supervision* supervision = autopsy.supervision_of(*finding.process);
  if (autopsy.tools != 0) verb = "check";
  if (supervision == nullptr)
    return fmt::format("kautopsy {} {} -- {}", verb, flags, shell_words(finding.process->command));
  const std::string options = supervision->options.empty() ? "" : shell_words(supervision->options) + " ";
  return fmt::format("kautopsy {} {}{} -- {}", verb, options, flags, shell_words(supervision->command));
}

std::vector<NextStep> replay_steps(const Finding& finding, bool is_replay) {
  if (finding.capture.empty()) return {};
  const auto replay_with = [&](std::string_view flags) {
    return fmt::format("kautopsy replay {}{}", flags, shell_word(path_text(finding.capture)));
  };
  std::vector<NextStep> steps{{"run this launch alone", replay_with(finding.violation ? "--check " : "")}};
  const Flaw flaw = finding.audit ? finding.audit->flaw : Flaw::unknown;
  if (is_replay || (!finding.incident.nonfinite && flaw != Flaw::wrong_result && flaw != Flaw::jump))
    return steps;
  if (finding.runtime().has_twins) steps.push_back({"find the line", replay_with("--check ")});
  if (finding.runtime().has_reference)
    steps.push_back({"compare it with float64", replay_with("--reference ")});
  return steps;
}

std::string_view own_doubt(const Finding& finding) {
  if (finding.culprit)
    return finding.culprit->task.checked_by != 0 ? "; it ran under checks, so the fault may be kautopsy's own"
                                                 : "";
  const auto is_checked = [](const analysis::TaskView& suspect) { return suspect.task.checked_by != 0; };
  return std::ranges::any_of(finding.suspects, is_checked)
             ? "; a suspect ran under checks, so the fault may be kautopsy's own"
             : "";
}

bool would_capture_help(const Finding& finding, const analysis::TaskView& launch) {
  if (finding.audit && finding.audit->flaw == Flaw::wrong_backward) return false;
  const Cause cause = finding.incident.cause;
  const Evidence& evidence = finding.evidence;
  const bool has_tried = finding.runtime().captures == Captures::on_request &&
                         (!finding.capture.empty() || !evidence.capture_problem.empty());
  return severity_of(cause) == Severity::error && cause != Cause::open_gate && !launch.task.graph &&
         !has_tried && !evidence.capture_has_original_inputs &&
         (!finding.violation || shows_in_replay(finding.violation->facts));
}

}  // namespace

std::string message_of(const Finding& finding) {
  if (finding.report) return reported_message(finding);
  if (finding.logged) return logged_message(finding, subject(finding));
  if (finding.mismatch) return mismatch_message(finding);
  const Incident& incident = finding.incident;
  if (!audit_kind(incident.cause).empty()) return audit_message(finding, subject(finding));
  if (!violation_kind(incident.cause).empty() || incident.cause == Cause::failed_assertion ||
      incident.cause == Cause::endless_loop)
    return violation_message(finding, subject(finding));
  const double timeout = static_cast<double>(incident.timeout_ms) / 1000;
  switch (incident.cause) {
    case Cause::kernel_signal:
      return fmt::format("{} crashed: {}{}", subject(finding), signal_text(incident), own_doubt(finding));
    case Cause::host_signal:
      if (!incident.call.empty())
        return fmt::format("the host was sent {}; no kernel is to blame", signal_text(incident));
      return fmt::format("host code crashed: {}; no kernel was executing on that thread",
                         signal_text(incident));
    case Cause::unplaced_signal:
      if (incident.suspect_count == 0)
        return fmt::format("the program died of {}, and the recording does not show where",
                           signal_text(incident));
      return fmt::format("the program died of {}, in host code or in {}{}", signal_text(incident),
                         incident.suspect_count == 1 ? "a launch that was in flight" : subject(finding),
                         own_doubt(finding));
    case Cause::task_status:
      return fmt::format("{} failed on the device: {}{}", subject(finding), device_error_text(incident),
                         own_doubt(finding));
    case Cause::later_call:
      return fmt::format("{} failed on the device: {} reported {}{}", subject(finding), incident.call,
                         device_error_text(incident), own_doubt(finding));
    case Cause::reported_fault: return fmt::format("{} failed, as its runtime reported", subject(finding));
    case Cause::stuck_collective:
    case Cause::timeout:
      return fmt::format("{} was still running after {:g} s{}", subject(finding), timeout,
                         hang_clues_text(finding));
    case Cause::open_gate:
      return fmt::format("{} never started: for {:g} s it has waited for a {} that nobody completed",
                         subject(finding), timeout, finding.gate ? finding.gate->op : "signal from the host");
    case Cause::failed_call:
    case Cause::failed_build:
      return fmt::format("{}{}{} failed with {}", incident.call, labelled(" on ", incident.op),
                         labelled(" for parameter ", incident.parameter), device_error_text(incident));
    case Cause::nonfinite_error:
    case Cause::nonfinite_warning:
    case Cause::nonfinite_note: return nonfinite_message(finding, subject(finding));
    case Cause::failed_operator: return exception_message(finding, subject(finding));
    case Cause::requested_capture:
      return fmt::format("{} was {}captured", subject(finding),
                         finding.evidence.is_final && finding.evidence.capture.empty() ? "not " : "");
    default: return "a finding that this version of kautopsy does not know";
  }
}

std::string bearing_text(const analysis::Bearing& bearing) {
  const std::string facts =
      fmt::format("{}, {}{}", allocation_title(*bearing.memory), size_text(bearing.memory->allocation.size),
                  bearing.was_freed ? ", already freed" : "");
  const std::string name = bearing.argument.empty() ? facts : fmt::format("{} ({})", bearing.argument, facts);
  if (bearing.distance == 0) return fmt::format("{} inside {}", size_text(bearing.offset), name);
  if (bearing.offset < 0) return fmt::format("{} before {}", size_text(bearing.distance), name);
  return fmt::format("{} past the end of {}", size_text(bearing.distance - 1), name);
}

std::vector<NextStep> next_steps(const Finding& finding, const analysis::Autopsy& autopsy) {
  const RuntimeTraits& runtime = finding.runtime();
  if (is_imported(*finding.process) || runtime.captures == Captures::never) return {};
  const Supervision* supervision = autopsy.supervision_of(*finding.process);
  const bool is_replay = supervision != nullptr && supervision->replay;
  std::vector<NextStep> steps = replay_steps(finding, is_replay);
  if (is_replay || finding.evidence.capture_problem.ends_with("cannot run alone")) return steps;
  const auto rerun = [&](std::string purpose, std::string_view flags, std::string_view verb = "run") {
    steps.push_back({std::move(purpose), rerun_with(finding, autopsy, flags, verb)});
  };
  const Incident& incident = finding.incident;
  const analysis::TaskView* launch = finding.launch();
  const bool has_faulted = launch != nullptr && kind_of(incident.cause) == "fault";
  if (has_faulted && !runtime.line_finder.empty() && !launch->symbol.empty() && finding.capture.empty()) {
    steps.push_back({fmt::format("find the line, in {}", runtime.line_finder_needs),
                     fmt::format("{} {} {}", runtime.line_finder,
                                 shell_word(std::string(runtime.line_finder_prefix) + launch->symbol),
                                 shell_words(finding.process->command))});
  }
  if (launch != nullptr && would_capture_help(finding, *launch))
    rerun("capture it with its original inputs",
          fmt::format("--capture {}", launch->task.launch.value_or(0)));
  if (const BadValue* bad = bad_value_of(finding);
      bad != nullptr && bad->special && supervision != nullptr &&
      std::ranges::count(supervision->options, "--nonfinite") == 0 &&
      analysis::nonfinite_behind(finding, autopsy) == nullptr)
    rerun("find where that value was made", "--nonfinite");
  if (!finding.process->synchronous) {
    const auto is_rough = [](const Tensor& tensor) { return tensor.after && tensor.after->is_rough; };
    const bool is_whole_graph = launch != nullptr && launch->task.graph && !launch->task.graph->node;
    if (incident.suspect_count > 0) rerun("settle which one it is", "--sync");
    if (incident.nonfinite && std::ranges::any_of(incident.nonfinite->tensors, is_rough))
      rerun("count the values, and read the inputs again", "--sync");
    if (is_whole_graph && severity_of(incident.cause) == Severity::error) rerun("find the node", "--sync");
  }
  if (!incident.kernels_option.empty() &&
      (supervision == nullptr || std::ranges::count(supervision->options, incident.kernels_option) == 0))
    rerun("name the kernel", incident.kernels_option);
  if (has_faulted && runtime.has_twins && autopsy.tools == 0)
    rerun("find the line", "--only " + shell_word(launch->op), "check");
  return steps;
}

}  // namespace kautopsy::report
