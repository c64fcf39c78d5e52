#include "analysis/violations.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"

namespace kautopsy::analysis {
namespace {

// The kernel's lines, and every frame of the host's that the finding shows, by file and by binary.
std::vector<FileLine> places_of(const Finding& finding) {
  std::vector<FileLine> places;
  std::vector<CallSiteRef> origins{finding.origin, finding.culprit ? finding.culprit->origin : nullptr};
  if (const auto& violation = finding.violation) {
    for (const SourceLine& line : violation->lines()) places.push_back({line.file, line.line});
    if (violation->memory) origins.push_back(violation->memory->origin);
  }
  std::erase(origins, nullptr);
  for (const CallSiteRef& origin : origins) {
    for (const Location& frame : origin->stack) {
      if (!frame.file.empty()) places.push_back({frame.file, frame.line});
      if (!frame.binary.empty()) places.push_back({frame.binary, 0});
    }
  }
  return places;
}

SuppressionHits& hits_of(const Suppression& rule, Autopsy& autopsy) {
  const auto known = std::ranges::find(autopsy.suppressions, rule, &SuppressionHits::rule);
  return known != autopsy.suppressions.end() ? *known
                                             : autopsy.suppressions.emplace_back(SuppressionHits{rule});
}

}  // namespace

void add_violation(const Recording& recording, Finding& finding, Resolver& resolver) {
  const auto found = recording.violations.find(finding.incident.id);
  if (found == recording.violations.end()) return;
  const Violation& facts = found->second;
  finding.violation = std::make_shared<ViolationView>(
      ViolationView{facts, resolver.allocation(facts.allocation), resolver.origin(facts.since),
                    resolver.task(TaskState{facts.other_task})});
}

void share_captures(std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    if (!finding.violation || !shows_in_replay(finding.violation->facts) || !finding.capture.empty())
      continue;
    const auto lender = std::ranges::find_if(findings, [&](const Finding& other) {
      return other.incident.culprit == finding.incident.culprit && !other.capture.empty();
    });
    if (lender == findings.end()) continue;
    finding.capture = lender->capture;
    finding.evidence = lender->evidence;
  }
}

bool suppress(const Recording& recording, const Finding& finding, Autopsy& autopsy) {
  if (recording.suppressions.rules.empty()) return false;
  const std::string& kernel = finding.culprit ? finding.culprit->op : finding.incident.op;
  const Suppression* rule = nullptr;
  try {
    rule =
        find_suppression(recording.suppressions, kind_of(finding.incident.cause), kernel, places_of(finding));
  } catch (const InputError&) {
    return false;  // The run is damaged, and hides nothing.
  }
  if (rule == nullptr) return false;
  SuppressionHits& hits = hits_of(*rule, autopsy);
  ++hits.findings;
  hits.hits += finding.count;
  return true;
}

void add_checks(const Recording& recording, Autopsy& autopsy) {
  for (const Suppression& rule : recording.suppressions.rules) hits_of(rule, autopsy);
  autopsy.tools |= static_cast<ToolSet>(recording.counter(store::Counter::tools_used));
  const uint64_t checked = recording.counter(store::Counter::launches_checked);
  const uint64_t run = recording.counter(store::Counter::tools_run);
  autopsy.launches_checked += checked;
  // Older releases did not tell them apart.
  if (checked != 0)
    autopsy.tools_run |= static_cast<ToolSet>(run != 0 ? run : recording.counter(store::Counter::tools_used));
  const uint64_t open = recording.counter(store::Counter::checks_open);
  if (open == 0 || recording.is_alive()) return;
  autopsy.unchecked.push_back(
      {"", fmt::format("process {} ended before {} of its checked launches had reported",
                       recording.process->pid, open)});
}

}  // namespace kautopsy::analysis
