#include "analysis/finding_groups.h"

#include <fmt/format.h>

#include <map>

namespace kautopsy::analysis {
namespace {

std::string site_key(const CallSite& site) {
  const Location line = site.own_line.value_or(Location{});
  std::string key = fmt::format("{} {} {} {} {}\n", line.file, line.line, line.binary,
                                line.line != 0 ? 0 : line.offset.value_or(0), site.module.value_or(""));
  // One helper function may serve different bugs.
  for (const Location& frame : site.stack) {
    if (frame.line != 0) key += fmt::format("{} {}\n", frame.file, frame.line);
  }
  return key;
}

std::string task_key(const TaskView& task) {
  return fmt::format("{} {} {}", task.op, task.operation->node, site_key(task.site()));
}

// It leaves out what differs from rank to rank: numbers of launches and steps, addresses and indices.
std::string bug_key(const Finding& finding) {
  const Incident& incident = finding.incident;
  std::string key =
      fmt::format("{} {} {} {} {} {} {}\n", static_cast<int>(incident.cause), incident.api, incident.call,
                  incident.op, incident.parameter, incident.error_code, incident.signal);
  if (is_tallied(incident.cause)) return key;
  key += incident.error_name + site_key(*finding.origin);
  if (incident.cause == Cause::failed_build) key += incident.log;
  if (finding.culprit) key += task_key(*finding.culprit);
  for (const TaskView& suspect : finding.suspects) key += task_key(suspect);
  if (finding.report) key += fmt::format("{} {}\n", finding.report->code, finding.report->message);
  if (const auto& logged = finding.logged) {
    const FailedCore core = logged->cores.empty() ? FailedCore{} : logged->cores.front();
    key += fmt::format("{} {} {} {} {}\n", logged->kernel, logged->kind, core.cause, core.offset.value_or(0),
                       logged->dump);
  }
  if (const auto& facts = incident.nonfinite)
    key += fmt::format("{} {} {}\n", static_cast<int>(facts->value), static_cast<int>(facts->source),
                       facts->tensor);
  for (const auto& [ancestor, task, memory] : finding.ancestors) {
    key += fmt::format("{} {} {} {}\n", ancestor.tensor, static_cast<int>(ancestor.value),
                       static_cast<int>(ancestor.source), task ? task_key(*task) : "");
  }
  if (finding.audit) key += fmt::format("{}\n", static_cast<int>(finding.audit->flaw));
  if (const auto& violation = finding.violation) {
    key += fmt::format("{} {}\n", violation->facts.object.name,
                       violation->facts.access.value_or(BadAccess{}).code_offset.value_or(0));
    for (const SourceLine& line : violation->lines())
      key += fmt::format("{} {} {}\n", line.file, line.line, line.text);
  }
  return key;
}

}  // namespace

std::vector<FindingGroup> group_findings(std::span<const Finding> findings) {
  std::vector<FindingGroup> groups;
  std::map<std::pair<const Process*, std::string>, size_t> seen;
  std::map<std::pair<std::string, size_t>, size_t> numbers;
  for (const Finding& finding : findings) {
    const Cause cause = finding.incident.cause;
    // Each capture has its own folder to tell of.
    if (cause == Cause::requested_capture) {
      groups.push_back({&finding});
      continue;
    }
    std::string key = bug_key(finding);
    // What a process has kept apart stays apart.
    const size_t repeat = is_tallied(cause) ? 0 : seen[{finding.process.get(), key}]++;
    const auto [entry, is_new] = numbers.try_emplace({std::move(key), repeat}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&finding);
  }
  return groups;
}

}  // namespace kautopsy::analysis
