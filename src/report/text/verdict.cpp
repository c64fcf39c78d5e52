#include "report/text/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/imported.h"
#include "model/kinds.h"
#include "report/text/call_text.h"
#include "report/text/described_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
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

// Triton and extensions launch kernels between a framework's operators, and only --cuda sees those.
bool may_be_between_operators(const Incident& incident) {
  return incident.api == "torch" && incident.culprit == 0 &&
         (incident.cause == Cause::later_call || incident.cause == Cause::timeout);
}

std::string subject(const Finding& finding) {
  if (const uint64_t count = finding.incident.suspect_count; may_be_between_operators(finding.incident)) {
    constexpr std::string_view other = "a kernel that no operator launched";
    if (count == 0) return std::string(other);
    if (count == 1 && !finding.suspects.empty() && finding.suspects.front().call)
      return fmt::format("{}, or {},", call_subject(finding.suspects.front()), other);
    return fmt::format("one of {}, or {},", counted(count, "suspect"), other);
  }
  if (finding.culprit && finding.culprit->call) return call_subject(*finding.culprit);
  if (finding.culprit) return task_title(*finding.culprit);
  if (finding.incident.culprit != 0) return "a launch whose record is lost";
  if (finding.incident.suspect_count > 0)
    return fmt::format("one of {}", counted(finding.incident.suspect_count, "suspect"));
  return finding.incident.op.empty()
             ? "a kernel that was not recorded"
             : fmt::format("kernel {}, in a launch that was not recorded,", finding.incident.op);
}

std::string rerun_with(const Finding& finding, const analysis::Autopsy& autopsy, std::string_view flags,
                       std::string_view verb = "run") {
  const Supervision* supervision = autopsy.supervision_of(*finding.process);
  if (autopsy.tools != 0) verb = "check";
  if (supervision == nullptr)
    return fmt::format("kautopsy {} {} -- {}", verb, flags, shell_words(finding.process->command));
  const std::string options = supervision->options.empty() ? "" : shell_words(supervision->options) + " ";
  return fmt::format("kautopsy {} {}{} -- {}", verb, options, flags, shell_words(supervision->command));
}

std::vector<NextStep> steps_for_cuda(const Finding& finding, const analysis::Autopsy& autopsy) {
  if (finding.incident.suspect_count > 0 && !finding.process->synchronous)
    return {{"settle which one it is", rerun_with(finding, autopsy, "--sync")}};
  const analysis::TaskView* launch = finding.launch();
  if (!finding.capture.empty())
    return {{"run this launch alone", "kautopsy replay " + shell_word(path_text(finding.capture))}};
  const bool is_fault = analysis::kind_of(finding.incident.cause) == "fault";
  if (launch == nullptr || (!is_fault && !analysis::is_hang(finding.incident.cause))) return {};
  const auto& graph = launch->task.graph;
  if (graph && !graph->node && !finding.process->synchronous)
    return {{"find the node", rerun_with(finding, autopsy, "--sync")}};
  if (launch->symbol.empty()) return {};
  std::vector<NextStep> steps;
  if (is_fault) {
    steps.push_back({"find the line, in a build with -lineinfo",
                     fmt::format("compute-sanitizer --kernel-name {} {}", shell_word("kne=" + launch->symbol),
                                 shell_words(finding.process->command))});
  }
  if (!graph && finding.evidence.capture_problem.empty()) {
    steps.push_back(
        {"capture it with its original inputs",
         rerun_with(finding, autopsy, fmt::format("--capture {}", launch->task.launch.value_or(0)))});
  }
  return steps;
}

std::string_view own_doubt(const Finding& finding) {
  if (finding.culprit)
    return finding.culprit->task.checked_by != 0 ? "; it ran under checks, so the fault may be kautopsy's own"
                                                 : "";
  const auto is_checked = [](const TaskView& suspect) { return suspect.task.checked_by != 0; };
  return std::ranges::any_of(finding.suspects, is_checked)
             ? "; a suspect ran under checks, so the fault may be kautopsy's own"
             : "";
}

}  // namespace

std::string message_of(const Finding& finding) {
  if (finding.report) return reported_message(finding);
  if (finding.mismatch) return mismatch_message(finding);
  const Incident& incident = finding.incident;
  if (!violation_kind(incident.cause).empty()) return violation_message(finding, subject(finding));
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
      return fmt::format("{}{} failed with {}", incident.call,
                         incident.op.empty() ? "" : " on " + incident.op, device_error_text(incident));
    case Cause::nonfinite_error:
    case Cause::nonfinite_warning:
    case Cause::nonfinite_note: return nonfinite_message(finding, subject(finding));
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
  std::vector<NextStep> steps;
  if (is_imported(*finding.process)) return steps;
  if (finding.incident.api == "cuda") return steps_for_cuda(finding, autopsy);
  const Supervision* supervision = autopsy.supervision_of(*finding.process);
  if (!finding.capture.empty()) {
    steps.push_back(
        {"run this launch alone", fmt::format("kautopsy replay {}{}", finding.violation ? "--check " : "",
                                              shell_word(path_text(finding.capture)))});
  }
  if (supervision != nullptr && supervision->replay) return steps;
  const bool is_call = finding.culprit && finding.culprit->call;
  if (!is_call && !finding.capture.empty() && finding.incident.nonfinite)
    steps.push_back({"find the line", "kautopsy replay --check " + shell_word(path_text(finding.capture))});
  if (is_call && !finding.capture.empty() && finding.incident.nonfinite)
    steps.push_back(
        {"compare it with float64", "kautopsy replay --reference " + shell_word(path_text(finding.capture))});
  if (is_call && finding.evidence.capture_problem.ends_with("cannot run alone")) return steps;
  // The C API has no captures, and leaves waiting to the runtime.
  if (finding.report || (finding.culprit && finding.culprit->description)) return steps;
  const analysis::TaskView* launch = finding.launch();
  const bool can_capture = analysis::severity_of(finding.incident.cause) == analysis::Severity::error &&
                           finding.incident.cause != Cause::open_gate &&
                           (!finding.violation || shows_in_replay(finding.violation->facts));
  if (launch != nullptr && can_capture && !finding.evidence.capture_has_original_inputs) {
    steps.push_back(
        {"capture it with its original inputs",
         rerun_with(finding, autopsy, fmt::format("--capture {}", launch->task.launch.value_or(0)))});
  }
  if (finding.incident.suspect_count > 0 && !finding.process->synchronous)
    steps.push_back({"settle which one it is", rerun_with(finding, autopsy, "--sync")});
  if (finding.incident.api == "torch" &&
      finding.incident.error_name.find("CUDA_ERROR") != std::string::npos &&
      (supervision == nullptr || std::ranges::count(supervision->options, "--cuda") == 0))
    steps.push_back({"name the kernel", rerun_with(finding, autopsy, "--cuda")});
  if (launch != nullptr && analysis::kind_of(finding.incident.cause) == "fault" && autopsy.tools == 0 &&
      !launch->call)
    steps.push_back(
        {"find the line", rerun_with(finding, autopsy, "--only " + shell_word(launch->op), "check")});
  return steps;
}

}  // namespace kautopsy::report
