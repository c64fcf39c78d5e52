// Saves a launch with its memory, so that it can run again alone.
#pragma once

#include "probe/task.h"

namespace kautopsy::probe {

// Fills in the capture's part of the evidence, or why there is none.
void capture(const TaskRef& launch, Snapshot* snapshot, CaptureReason reason, bool with_outputs,
             Evidence& evidence);

// For --capture: saves the launch unless that has been done, and leaves a note that leads to it.
void capture_as_requested(const Flight& flight, bool with_outputs);

}  // namespace kautopsy::probe
