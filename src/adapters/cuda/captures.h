// --capture. Device memory is lost with a fault, so only a launch that was asked for by number can be
// captured.
#pragma once

#include <span>

#include "cuda/driver.h"
#include "probe/task.h"

namespace kautopsy::cuda {

// What a launch needs to run again, apart from what its task has.
struct LaunchSetup {
  CUfunction function = nullptr;
  std::span<const CUlaunchAttribute> attributes;
};

// Both wait for the stream, so call them only when it has nothing left to do.
void read_inputs(const probe::LiveTask& launch, const LaunchSetup& setup, CUstream stream);
void read_outputs(const probe::LiveTask& launch, CUstream stream);

// Of a launch that the driver has refused.
void drop_capture(const probe::LiveTask& launch);

// The probe calls it once the launch has ended, failed or hung.
void write_capture(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence);

}  // namespace kautopsy::cuda
