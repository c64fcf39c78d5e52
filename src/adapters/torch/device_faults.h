// Finds the faults and hangs of devices that run behind the host, and says which operators they may be due
// to.
#pragma once

#include "probe/incidents.h"
#include "torch/device/streams.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {

// Blames the one operator that the device can have been running, or lists those that it may have been.
// With no `device`, that is for every stream.
void accuse_devices(probe::IncidentDraft& draft, const DeviceHealth* device = nullptr);

[[noreturn]] void end_over_hang(probe::IncidentDraft& draft);

// Where a failure was noticed.
struct Witness {
  std::string call;
  const Site* site = nullptr;
  // Adds the capture of a culprit that is still in its call.
  std::function<void(const probe::LiveTask&, Evidence&)> capture;
};

// Reports each failure that a stream has met, once.
void report_device_failures(const Witness& witness);

// For the monitor. Returns whether any device has moved on. Under --timeout, it ends the program over a hang.
bool watch_devices(std::chrono::nanoseconds elapsed);
// For a process that a signal is about to end.
void salvage_from_devices(int signal);
// At exit, while the devices are still there.
void finish_devices();

}  // namespace kautopsy::pytorch
