// Orders an inspection's commands around a launch.
#pragma once

#include <span>
#include <vector>

#include "opencl/layer.h"
#include "probe/readouts.h"

namespace kautopsy::opencl {

// Enqueues the moment's readouts behind `waits`: those of the launch, or the launch itself. Returns an event
// that completes after all of them, which the inspection holds, or null if nothing was enqueued.
cl_event enqueue_readouts(probe::LaunchInspection& inspection, probe::LaunchInspection::Moment moment,
                          cl_command_queue queue, std::span<const cl_event> waits);

}  // namespace kautopsy::opencl
