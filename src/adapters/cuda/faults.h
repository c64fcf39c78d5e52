// Notices that a context has failed, and has the probe judge it while the marks show what was running.
#pragma once

#include <chrono>
#include <span>

#include "cuda/contexts.h"
#include "cuda/driver.h"

namespace kautopsy::cuda {

// A call of the program's has failed.
void note_error(const char* call, CUresult result) noexcept;

// Asks the driver. It does not wait for the device.
void look_for_faults() noexcept;

// From now on, also finds the faults that the program does not wait for, or hears of through another call.
void watch_for_faults();

// Before a context ends, since nothing tells of a fault after that. The time is for all of them together.
void let_work_finish(std::span<const ContextRef> contexts, std::chrono::nanoseconds limit);

}  // namespace kautopsy::cuda
