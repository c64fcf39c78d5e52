#include "analysis/findings.h"

#include <algorithm>
#include <span>

#include "analysis/resolver.h"
#include "analysis/violations.h"
#include "model/kinds.h"
#include "nonfinite/reason.h"
#include "store/blobs.h"
#include "store/capture_file.h"

namespace kautopsy::analysis {
namespace {

std::vector<TaskView> views_of(const std::vector<TaskState>& states, Resolver& resolver) {
  constexpr size_t most = 64;
  std::vector<TaskView> views;
  for (const TaskState& state : states) {
    if (views.size() == most) break;
    if (auto view = resolver.task(state)) views.push_back(std::move(*view));
  }
  return views;
}

std::vector<Bearing> bearings_of(const Finding& finding, uint64_t address, Resolver& resolver) {
  std::vector<Bearing> bearings;
  for (const Placement& placement : finding.evidence.placements) {
    Bearing bearing{.memory = resolver.allocation(placement.allocation),
                    .start = placement.address,
                    .offset = static_cast<int64_t>(address - placement.address)};
    if (!bearing.memory) continue;
    bearing.was_freed = placement.was_freed;
    bearing.distance = distance_to(address, placement.address, bearing.memory->allocation.size);
    if (finding.culprit) {
      const auto argument =
          std::ranges::find(finding.culprit->arguments, bearing.memory, &ArgumentView::memory);
      if (argument != finding.culprit->arguments.end()) bearing.argument = argument->parameter.name;
    }
    bearings.push_back(std::move(bearing));
  }
  std::ranges::stable_sort(bearings, {}, [](const Bearing& bearing) {
    return std::pair(bearing.distance, bearing.argument.empty());
  });
  return bearings;
}

void add_evidence(const Recording& recording, Finding& finding, Resolver& resolver) {
  const auto evidence = recording.evidence.find(finding.incident.id);
  if (evidence != recording.evidence.end()) finding.evidence = evidence->second;
  if (finding.incident.address) finding.bearings = bearings_of(finding, *finding.incident.address, resolver);
  if (finding.evidence.capture.empty()) {
    const Cause cause = finding.incident.cause;
    const bool is_captured = severity_of(cause) == Severity::error || cause == Cause::requested_capture;
    if (finding.launch() != nullptr && finding.runtime().captures != Captures::never && is_captured &&
        !finding.evidence.is_final) {
      finding.evidence.capture_problem =
          recording.is_alive() ? "it is being written" : "the program ended before it was written";
    }
    return;
  }
  const store::Path folder = recording.folder.captures() / store::Path(finding.evidence.capture).filename();
  if (store::CaptureFile::is_capture(folder)) {
    finding.capture = folder;
  } else {
    finding.evidence.capture_problem = "it is missing from the run";
  }
}

void add_report(const Recording& recording, Finding& finding) {
  const auto found = recording.reports.find(finding.incident.id);
  if (found == recording.reports.end()) return;
  finding.report = std::make_shared<ReportedFault>(found->second);
  if (const std::string& hash = found->second.binary; store::is_hash(hash))
    finding.binary = store::BlobFolder(recording.folder.findings()).path_of(hash);
  if (!finding.culprit) return;
  if (finding.incident.cause == Cause::reported_fault) finding.culprit->progress = Progress::failed;
}

void add_logged_fault(const Recording& recording, Finding& finding) {
  const auto found = recording.logged_faults.find(finding.incident.id);
  if (found == recording.logged_faults.end()) return;
  finding.logged = std::make_shared<LoggedFault>(found->second);
  if (finding.culprit) finding.culprit->progress = Progress::failed;
}

void add_exception(const Recording& recording, Finding& finding, Resolver& resolver) {
  const auto found = recording.exceptions.find(finding.incident.id);
  if (found == recording.exceptions.end()) return;
  const Id stack = found->second.bad_value.value_or(BadValue{}).writer.value_or(LastWriter{}).stack;
  finding.exception = std::make_shared<ExceptionView>(ExceptionView{found->second, resolver.origin(stack)});
  if (finding.culprit) finding.culprit->progress = Progress::failed;
}

void add_kin(const Recording& recording, const Nonfinite& facts, Finding& finding, Resolver& resolver) {
  constexpr size_t most = 64;
  for (const Ancestor& ancestor : std::span(facts.ancestors).first(std::min(facts.ancestors.size(), most))) {
    finding.ancestors.push_back({ancestor, resolver.task(TaskState{ancestor.task, Progress::complete}),
                                 resolver.allocation(ancestor.allocation)});
  }
  auto [next, end] = recording.consequences.equal_range(finding.incident.id);
  for (; next != end && finding.consequences.size() < most; ++next) {
    if (auto launch = resolver.task(TaskState{next->second.task, Progress::complete}))
      finding.consequences.push_back({next->second, std::move(*launch)});
  }
  const auto counter = finding.incident.consequence_counter;
  finding.consequence_count = std::max<uint64_t>(
      counter ? recording.counter(store::repeat_counter(*counter)) : 0, finding.consequences.size());
  if (!finding.culprit) return;
  finding.culprit->tensors = facts.tensors;
  finding.culprit->progress = Progress::complete;
}

void add_fate(const Recording& recording, Finding& finding, Resolver& resolver) {
  if (const auto found = recording.reruns.find(finding.incident.id); found != recording.reruns.end()) {
    finding.rerun = found->second;
    finding.rerun_site = resolver.origin(found->second.stack);
    // It was only a warning in case the compiled code holds the value as a constant.
    const Rerun& rerun = found->second;
    if (rerun.problem.empty() &&
        (rerun.op.empty() || nonfinite::reason_for(rerun.op, rerun.facts) != nonfinite::Reason::unknown))
      finding.incident.cause = Cause::nonfinite_error;
  }
  const auto found = recording.fates.find(finding.incident.id);
  if (found == recording.fates.end()) return;
  finding.fate = found->second.destination;
  finding.fate_launch = resolver.task(TaskState{found->second.task, Progress::complete});
  if (is_in_training(found->second.destination)) finding.incident.cause = Cause::nonfinite_error;
  if (finding.fate != Destination::discarded) return;
  finding.incident.cause = Cause::nonfinite_note;
  finding.evidence.capture_problem.clear();
  finding.capture.clear();
}

}  // namespace

std::vector<Finding> findings_of(const Recording& recording, Symbols& symbols) {
  Resolver resolver(recording.catalog, store::BlobFolder(recording.folder.findings()), recording, symbols);
  std::vector<Finding> findings;
  for (const Incident& incident : recording.incidents) {
    if (!recording.stands(incident)) continue;
    Finding finding{.incident = incident,
                    .process = recording.process,
                    .origin = resolver.origin(incident.stack),
                    .culprit = resolver.task(TaskState{incident.culprit}),
                    .suspects = views_of(incident.suspects, resolver),
                    .before = views_of(incident.before, resolver),
                    .bystanders = views_of(incident.bystanders, resolver),
                    .gate = resolver.task(TaskState{incident.gate})};
    if (incident.counter)
      finding.count = std::max<uint64_t>(recording.counter(store::repeat_counter(*incident.counter)), 1);
    if (const auto& facts = incident.nonfinite) add_kin(recording, *facts, finding, resolver);
    add_evidence(recording, finding, resolver);
    add_fate(recording, finding, resolver);
    add_report(recording, finding);
    add_logged_fault(recording, finding);
    add_exception(recording, finding, resolver);
    if (const auto facts = recording.audits.find(incident.id); facts != recording.audits.end())
      finding.audit = std::make_shared<AuditFacts>(facts->second);
    add_violation(recording, finding, resolver);
    findings.push_back(std::move(finding));
  }
  share_captures(findings);
  return findings;
}

}  // namespace kautopsy::analysis
