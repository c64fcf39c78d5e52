// Reads a tensor on its device, so that only the results cross the bus.
#pragma once

#include <span>

#include "opencl/layer.h"
#include "probe/readouts.h"

namespace kautopsy::opencl {

struct EnqueuedReduction {
  std::unique_ptr<probe::DeviceReading> reading;  // null if the driver refused
  std::shared_ptr<probe::Work> work;
  cl_event event = nullptr;  // which `work` holds
  uint64_t bytes_held = 0;
};

EnqueuedReduction enqueue_reduction(const probe::Readout& readout, cl_command_queue queue,
                                    std::span<const cl_event> waits);

}  // namespace kautopsy::opencl
