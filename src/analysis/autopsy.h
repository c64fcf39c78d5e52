// Everything that can be said about a run, as data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/activity.h"
#include "analysis/findings.h"
#include "config/tools.h"

namespace kautopsy::analysis {

enum class ProcessState : uint8_t {
  running,
  exited,
  ended_abruptly,  // by a signal, _exit or exec
};

struct ProcessSummary {
  store::ProcessFolder folder;
  std::shared_ptr<const Process> process;
  ProcessState state;
  uint64_t launch_count;
  std::optional<Activity> activity;
};

struct SuppressionHits {
  Suppression rule;
  uint64_t findings = 0;
  uint64_t hits = 0;  // with their repeats
};

struct Autopsy {
  store::Path folder;
  std::vector<Supervision> supervisions;
  std::vector<ProcessSummary> processes;
  uint64_t launch_count = 0;
  std::vector<Finding> findings;  // in the order they happened
  std::vector<Unchecked> unchecked;
  uint64_t lost_errors = 0;  // they could not be written, and count() includes them
  uint64_t job_size = 0;
  ToolSet tools = 0;  // that were asked for
  ToolSet tools_run = 0;
  uint64_t launches_checked = 0;
  std::vector<SuppressionHits> suppressions;
  std::optional<AuditTotals> audit;  // its steps are those of the longest training
  uint64_t replicas_compared = 0;

  size_t count(Severity severity) const;
  uint64_t launches_kept() const;
  const Supervision* supervision_of(const Process& process) const;
};

// Throws InputError if the folder is no run, or a newer one. Damage is listed as unchecked.
// A supervisor passes `own` to see only its processes, and to skip the journals of those that have exited.
Autopsy examine(const store::RunDirectory& run, const Supervision* own, Symbols& symbols);

}  // namespace kautopsy::analysis
