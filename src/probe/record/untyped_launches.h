// The rest of the probe's boundary for a runtime whose arguments are bare bytes. It keeps its own map of
// addresses, and describes a graph's nodes long before they run. The rules of probe.h hold.
#pragma once

#include "probe/task.h"

namespace kautopsy::probe {

Ref<Stack> current_stack();

// For an allocation that has no Memory.
void record_release(Id allocation);

// Numbers a launch that the driver has taken, before its Submission is accepted.
void record_launch_now(const TaskRef& launch);

}  // namespace kautopsy::probe
