#pragma once

#include <span>
#include <string_view>

#include "analysis/recording.h"
#include "analysis/symbols.h"
#include "analysis/views.h"
#include "model/kinds.h"

namespace kautopsy::analysis {

using kautopsy::is_hang;
using kautopsy::kind_of;
using kautopsy::Severity;
using kautopsy::severity_of;

// Where an address lies in relation to an allocation.
struct Bearing {
  std::shared_ptr<const AllocationView> memory;
  std::string argument;  // of the culprit, if it is one
  uint64_t start = 0;
  int64_t offset = 0;     // from the start
  uint64_t distance = 0;  // to its nearest byte
  bool was_freed = false;
};

struct AncestorView {
  Ancestor ancestor;
  std::optional<TaskView> task;
  std::shared_ptr<const AllocationView> memory;

  // The user's line behind the task, or else behind the memory.
  std::optional<Location> place() const {
    if (task) return task->site().own_line;
    return memory ? memory->origin->own_line : std::nullopt;
  }
};

struct ConsequenceView {
  Consequence consequence;
  TaskView launch;
};

struct ViolationView {
  Violation facts;
  std::shared_ptr<const AllocationView> memory;
  CallSiteRef since;
  std::optional<TaskView> other_task;

  std::vector<SourceLine> lines() const { return lines_of(facts); }
};

struct ExceptionView {
  OperatorException facts;
  CallSiteRef written;  // where its bad value was
};

struct CollectiveMismatch;
struct ReplicaDrift;

struct Finding {
  Incident incident;
  std::shared_ptr<const Process> process;
  uint64_t count = 1;
  CallSiteRef origin;  // of the incident itself: where it crashed, or the call that failed
  std::optional<TaskView> culprit;
  std::vector<TaskView> suspects;
  std::vector<TaskView> before;
  std::vector<TaskView> bystanders;
  std::optional<TaskView> gate;
  std::vector<Bearing> bearings;  // nearest first
  std::vector<AncestorView> ancestors;
  std::vector<ConsequenceView> consequences;  // the first few
  uint64_t consequence_count = 0;
  std::optional<Destination> fate;  // if it was followed to an end
  std::optional<TaskView> fate_launch;
  std::optional<Rerun> rerun;  // of a compiled region
  CallSiteRef rerun_site;
  Evidence evidence;
  std::filesystem::path capture;
  std::shared_ptr<const ReportedFault> report;         // if a runtime made one through the C API
  std::filesystem::path binary;                        // of that report's kernel
  std::shared_ptr<const ViolationView> violation;      // if a check found it
  std::shared_ptr<const CollectiveMismatch> mismatch;  // if it is about a collective
  std::shared_ptr<const LoggedFault> logged;           // if a runtime's log or dump tells of it
  std::shared_ptr<const ExceptionView> exception;      // if an operator has raised one
  std::shared_ptr<const AuditFacts> audit;             // if --audit found it in one process
  std::shared_ptr<const ReplicaDrift> drift;
  size_t likely_suspects = 0;  // the first ones, whose names fit the logged kernel's

  // The culprit, if it is a launch.
  const TaskView* launch() const { return culprit && culprit->task.launch ? &*culprit : nullptr; }
  const RuntimeTraits& runtime() const { return runtime_named(culprit ? culprit->api : incident.api); }
};

std::vector<Finding> findings_of(const Recording& recording, Symbols& symbols);

}  // namespace kautopsy::analysis
