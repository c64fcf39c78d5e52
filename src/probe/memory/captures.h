// Saves a launch with its memory, so that it can run again alone.
#pragma once

#include <set>

#include "probe/incidents.h"
#include "probe/task.h"

namespace kautopsy::probe {

// What is known of a launch's use of its root allocations.
struct Usage {
  bool is_fresh = false;  // nothing else has written to them since it started
  std::set<Id> read;
  std::set<Id> written;
};

// Fills in the capture's part of the evidence, or why there is none.
void capture(const TaskRef& launch, Snapshot* snapshot, CaptureReason reason, bool with_outputs,
             Evidence& evidence, const Usage& usage = {});

// For --capture and --snapshot.
void add_capture_listeners();

}  // namespace kautopsy::probe
