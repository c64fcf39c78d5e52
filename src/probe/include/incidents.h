// How an adapter reports what its runtime has told it, and whom that may be due to.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "model/incident.h"
#include "probe/task.h"
#include "store/run_directory.h"

namespace kautopsy::probe {

struct Observation {
  FlightRef flight;
  Status status;
};

struct Suspect {
  TaskRef task;
  Progress progress = Progress::unknown;
};

constexpr size_t launches_shown_before = 5;

// An incident being put together, with the definitions that must be kept beside it.
class IncidentDraft : public Defined<Incident> {
 public:
  explicit IncidentDraft(Cause what);

  void blame(const TaskRef& task);
  // Blames a candidate only if it is the only one there can be, and otherwise lists them as suspects.
  void accuse(std::span<const Suspect> candidates, uint64_t unlisted = 0, bool may_be_another = false);
  // The same for tasks in flight. A graph's nodes stand for it.
  void blame_one_of(std::span<const Observation> candidates);
  void suspect(const TaskRef& task, Progress progress);
  // Lists the last launches before `until`, or of all if it is null. Those of its own stream come first.
  void add_history(std::span<const TaskRef> tasks, const LiveTask* until,
                   std::span<const Observation> fresh = {});
  // Lists what is running, other than the culprit and the suspects.
  void add_bystanders(std::span<const Observation> seen);

  // Writes the incident and returns its id.
  Id keep();
  // Writes the incident with the launches before it, then gathers addresses and a capture.
  // Returns the capture's folder, if there is one.
  store::Path keep_with_evidence(CaptureReason reason);

  // The culprit, or the suspects.
  const std::vector<TaskRef>& accused() const { return accused_; }

 private:
  TaskState involve(const TaskRef& task, Progress progress);
  void locate(Evidence& evidence, std::vector<store::DefinitionRef>& located) const;

  TaskRef blamed_;
  std::vector<TaskRef> accused_;
};

// The two ends of reporting a hang.
void begin_investigation();
[[noreturn]] void end_program();

// For a runtime whose statuses stop where they were when the devices failed: what was running is accused.
// `call` told the program of the error, or is empty.
void judge_stopped_devices(const Runtime& runtime, std::span<const Id> devices, std::string_view call,
                           int32_t code);

// For a CaptureWriter. Throws std::system_error if the process has no folder.
store::Path capture_path(const LiveTask& launch);

}  // namespace kautopsy::probe
