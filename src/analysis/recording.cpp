#include "analysis/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "base/environment.h"
#include "store/audit_schema.h"
#include "store/course_schema.h"
#include "store/earlier_records.h"
#include "store/fate_schema.h"
#include "store/journal.h"
#include "store/operator_schema.h"
#include "store/violation_schema.h"

namespace kautopsy::analysis {

using store::Counter;

namespace {

// For a file system without locks. A recording process keeps its counters mapped, which tells it from a
// later one with the same pid. A process on another host counts as alive.
bool may_be_alive(const Process& process, const store::ProcessFolder& folder) {
  if (process.pid == 0 || process.host != host_name()) return true;
  const store::Path own = fmt::format("/proc/{}/maps", process.pid);
  const std::string counters = folder.path.filename() / folder.counters().filename();
  std::ifstream mappings(own);
  std::error_code ignored;
  if (!mappings) return std::filesystem::exists(own, ignored);
  for (std::string line; std::getline(mappings, line);) {
    if (line.ends_with(counters)) return true;
  }
  return false;
}

}  // namespace

Recording::Recording(store::ProcessFolder where)
    : folder(std::move(where)),
      process(std::make_shared<Process>()),
      counters_(folder.counters()),
      is_alive_(counters_.is_locked()) {
  if (!counters_.problem().empty()) damage.insert(counters_.problem());
  for_each_segment(folder.findings(), Counter::findings_first, Counter::findings_end,
                   [this](store::Segment& segment, const store::Path&) { add_findings(segment); });
  if (counter(Counter::has_no_lock) != 0 && !has_exited()) is_alive_ = may_be_alive(*process, folder);
}

void Recording::add_findings(store::Segment& segment) {
  catalog.add_definitions(segment);
  catalog.add_tasks(segment);
  for (Process& one : segment.all<Process>()) process = std::make_shared<Process>(std::move(one));
  for (Incident& one : segment.all<Incident>()) incidents.push_back(std::move(one));
  for (const Evidence& one : segment.all<Evidence>()) evidence[one.incident] = one;
  for (const Consequence& one : segment.all<Consequence>()) consequences.emplace(one.incident, one);
  for (const ReportedFault& one : store::reported_faults_in(segment)) reports[one.incident] = one;
  for (const LoggedFault& one : segment.all<LoggedFault>()) logged_faults[one.incident] = one;
  for (const Violation& one : segment.all<Violation>()) violations[one.incident] = one;
  for (const Fate& one : segment.all<Fate>()) fates[one.incident] = one;
  for (const Rerun& one : segment.all<Rerun>()) reruns[one.incident] = one;
  for (const OperatorException& one : segment.all<OperatorException>()) exceptions[one.incident] = one;
  for (const AuditFacts& one : segment.all<AuditFacts>()) audits[one.incident] = one;
  for (const AuditTotals& one : segment.all<AuditTotals>()) audit_totals = one;
  for (const TrainedParameter& one : segment.all<TrainedParameter>()) parameters[one.number] = one;
  for (const Replica& one : segment.all<Replica>()) replicas[one.number] = one;
  for (FatalException& one : segment.all<FatalException>()) fatal_exceptions.push_back(std::move(one));
  for (const Dismissal& one : segment.all<Dismissal>()) dismissals.push_back(one);
  for (const Passes& one : segment.all<Passes>()) passes = one;
  for (Suppressions& one : segment.all<Suppressions>()) suppressions = std::move(one);
  for (Whereabouts& one : segment.all<Whereabouts>()) whereabouts = std::move(one);
  for (const Survival& one : segment.all<Survival>()) survived_.insert(one.incident);
  for (Unchecked& one : segment.all<Unchecked>()) unchecked.push_back(std::move(one));
}

bool Recording::stands(const Incident& incident) const {
  return incident.signal == 0 || (!is_alive() && !survived_.contains(incident.id));
}

void Recording::for_each_journal_segment(const std::function<void(store::Segment&)>& visit) {
  for_each_segment(folder.journal(), Counter::journal_first, Counter::journal_end,
                   [&](store::Segment& segment, const store::Path&) { visit(segment); });
}

void Recording::for_each_inspection_segment(const SegmentVisitor& visit) {
  for_each_segment(folder.inspections(), Counter::inspections_first, Counter::inspections_end, visit);
}

void Recording::for_each_segment(const store::Path& path, Counter first, Counter end,
                                 const SegmentVisitor& visit) {
  uint64_t found = 0;
  for (const auto& [number, file] : store::list_segments(path)) {
    store::Segment segment(file);
    visit(segment, file);
    found += number >= counter(first) && number < counter(end) ? 1 : 0;
    // A live journal may have deleted the segment since it was listed.
    std::error_code ignored;
    if (!segment.problem().empty() && (!is_alive() || std::filesystem::exists(file, ignored)))
      damage.insert(segment.problem());
  }
  const uint64_t expected = counter(end) - std::min(counter(first), counter(end));
  if (found < expected && !is_alive()) {
    damage.insert(fmt::format("{} is incomplete: {} of its {} segments are missing", path.string(),
                              expected - found, expected));
  }
}

}  // namespace kautopsy::analysis
