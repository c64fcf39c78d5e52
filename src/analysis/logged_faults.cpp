#include "analysis/logged_faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/kernel_names.h"

namespace kautopsy::analysis {
namespace {

bool is_on_device(const Finding& finding, std::optional<uint32_t> device) {
  const TaskView* task = finding.suspects.empty() ? finding.launch() : &finding.suspects.front();
  return !device || task == nullptr || task->device.ends_with(fmt::format(":{}", *device));
}

// Null unless there is just one.
Finding* framework_finding(const LoggedFault& fault, const Supervision& supervision, Autopsy& autopsy) {
  std::vector<Finding*> found;
  for (Finding& finding : autopsy.findings) {
    if (finding.incident.cause == Cause::later_call && finding.runtime().is_framework && !finding.logged &&
        finding.process->supervisor == supervision.name &&
        (fault.pid == 0 || fault.pid == finding.process->pid))
      found.push_back(&finding);
  }
  // The log may count devices that the process is not shown, so their numbers only settle a tie.
  if (found.size() > 1)
    std::erase_if(found, [&](const Finding* one) { return !is_on_device(*one, fault.device); });
  return found.size() == 1 ? found.front() : nullptr;
}

Finding& new_finding(const LoggedFault& fault, const Supervision& supervision, Autopsy& autopsy) {
  const uint32_t pid = fault.pid != 0 ? fault.pid : supervision.pid;
  const auto recorded = std::ranges::find_if(autopsy.processes, [&](const ProcessSummary& summary) {
    return summary.process->supervisor == supervision.name && summary.process->pid == pid;
  });
  return autopsy.findings.emplace_back(
      Finding{.incident = {.cause = Cause::reported_fault,
                           .time_ns = supervision.end_ns,
                           .api = std::string(ascend_api)},
              .process = recorded != autopsy.processes.end()
                             ? recorded->process
                             : std::make_shared<Process>(Process{.pid = pid, .supervisor = supervision.name}),
              .origin = std::make_shared<CallSite>()});
}

}  // namespace

void add_logged_faults(const Supervision& supervision, Autopsy& autopsy) {
  for (LoggedFault fault : supervision.faults) {
    // Those that were copied into the run are named from its folder, which may have moved.
    for (std::string* path : {&fault.log, &fault.dump}) {
      if (!path->empty()) *path = autopsy.folder / *path;
    }
    Finding* known = framework_finding(fault, supervision, autopsy);
    Finding& finding = known != nullptr ? *known : new_finding(fault, supervision, autopsy);
    const auto others = std::ranges::stable_partition(
        finding.suspects, [&](const TaskView& suspect) { return may_launch(suspect.op, fault.kernel); });
    finding.likely_suspects = finding.suspects.size() - others.size();
    finding.logged = std::make_shared<LoggedFault>(std::move(fault));
  }
}

}  // namespace kautopsy::analysis
