#pragma once

#include <span>
#include <vector>

#include "probe/record/tracker.h"

namespace kautopsy::probe {

// An incident being put together, with the definitions that must be kept beside it.
class IncidentDraft : public Defined<Incident> {
 public:
  explicit IncidentDraft(Cause what);

  void blame(const TaskRef& task);
  // Blames the one candidate, or lists several.
  void blame_one_of(std::span<const Observation> candidates);
  void suspect(const TaskRef& task, Progress progress);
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

}  // namespace kautopsy::probe
