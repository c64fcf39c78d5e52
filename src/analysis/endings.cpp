#include "analysis/endings.h"

#include <algorithm>
#include <set>

namespace kautopsy::analysis {
namespace {

using FindingKey = std::pair<const Process*, Id>;

FindingKey finding_key(const Finding& finding) { return {finding.process.get(), finding.incident.id}; }

bool was_passed_on(const Finding& finding) {
  return finding.exception && !finding.exception->facts.quotes.empty();
}

bool is_quoted(const Finding& finding, const Process& process, const FatalException& fatal) {
  const auto is_in_text = [&](const std::string& quote) {
    return fatal.text.find(quote) != std::string::npos;
  };
  return was_passed_on(finding) && finding.process->host == process.host &&
         (!process.rank || !finding.process->rank || finding.process->rank == process.rank) &&
         finding.incident.time_ns <= fatal.time_ns &&
         std::ranges::all_of(finding.exception->facts.quotes, is_in_text);
}

// Several may read alike. A worker runs ahead of its parent, so its first counts, and earlier workers have
// been outlived. A process does not run ahead of itself.
const Finding* origin_of(const FatalException& fatal, const Process& process, const Autopsy& autopsy) {
  const Finding* origin = nullptr;
  for (const Finding& finding : autopsy.findings) {
    if (is_quoted(finding, process, fatal) && (origin == nullptr || finding.process.get() == &process ||
                                               finding.process->start_ns > origin->process->start_ns))
      origin = &finding;
  }
  return origin;
}

bool is_echo_of(const Finding& exception, const Finding& other) {
  const Cause cause = other.incident.cause;
  if (cause == Cause::later_call || cause == Cause::task_status) return other.process == exception.process;
  const auto is_collective = [](const Finding& one) { return one.culprit && one.culprit->task.collective; };
  if (!is_collective(exception)) return false;
  if (cause == Cause::failed_operator && is_collective(other))
    return other.incident.time_ns < exception.incident.time_ns;
  return other.mismatch || (other.process != exception.process &&
                            (cause == Cause::failed_operator || kind_of(cause) == "fault" || is_hang(cause)));
}

}  // namespace

void Endings::add(const Recording& recording) {
  for (const FatalException& one : recording.fatal_exceptions)
    exceptions_.emplace_back(recording.process, one);
  for (const Dismissal& one : recording.dismissals) dismissals_.emplace_back(recording.process, one);
}

void Endings::settle(Autopsy& autopsy) const {
  std::set<FindingKey> fatal;
  for (const auto& [process, exception] : exceptions_) {
    if (const Finding* origin = origin_of(exception, *process, autopsy)) fatal.insert(finding_key(*origin));
  }
  std::erase_if(autopsy.findings,
                [&](const Finding& one) { return was_passed_on(one) && !fatal.contains(finding_key(one)); });
  for (ProcessSummary& summary : autopsy.processes) {
    const Process& process = *summary.process;
    const auto is_its_own = [&](const auto& entry) {
      const auto& [parent, dismissal] = entry;
      return parent->host == process.host && dismissal.pid == process.pid &&
             dismissal.time_ns >= process.start_ns;
    };
    const auto is_its_crash = [&](const Finding& finding) {
      return finding.process == summary.process && finding.incident.signal != 0;
    };
    if (summary.state == ProcessState::ended_abruptly && std::ranges::any_of(dismissals_, is_its_own) &&
        std::ranges::none_of(autopsy.findings, is_its_crash))
      summary.state = ProcessState::exited;
  }
}

void drop_echoing_exceptions(Autopsy& autopsy) {
  std::set<FindingKey> echoes;
  for (const Finding& finding : autopsy.findings) {
    const auto is_its_cause = [&](const Finding& other) { return is_echo_of(finding, other); };
    if (finding.incident.cause == Cause::failed_operator &&
        std::ranges::any_of(autopsy.findings, is_its_cause))
      echoes.insert(finding_key(finding));
  }
  std::erase_if(autopsy.findings, [&](const Finding& one) { return echoes.contains(finding_key(one)); });
}

}  // namespace kautopsy::analysis
