// The readouts of a launch's memory. The probe plans them; the adapter orders them around the launch, so that
// they wait for nothing that the launch does not wait for, and all that follows the launch follows them too.
#pragma once

#include "probe/inspect/memory_history.h"
#include "probe/inspect/operands.h"
#include "probe/memory/snapshot.h"

namespace kautopsy::probe {

// A reading that a device makes by itself.
class DeviceReading {
 public:
  DeviceReading() = default;
  DeviceReading(const DeviceReading&) = delete;
  DeviceReading& operator=(const DeviceReading&) = delete;
  virtual ~DeviceReading() = default;

  // Once its commands have completed. It may wait for the device, for a bounded time.
  virtual Reading result() = 0;
};

struct Readout {
  const Region* region;
  Extent extent;
  PlannedRef reading;
  bool can_be_remembered = false;

  // The adapter sets one of these, or else a problem.
  const char* address = nullptr;  // of the region's memory, while the readout is taken in place
  std::shared_ptr<Staging> copy;  // of all of that memory
  std::unique_ptr<DeviceReading> on_device;
  std::string problem;
};

class LaunchInspection {
 public:
  enum class Moment : uint8_t { before, after };

  std::vector<Readout>& readouts(Moment moment) { return moment == Moment::before ? before_ : after_; }

  // Takes the moment's readouts; after the launch it then concludes. On a device that runs on the host, the
  // adapter calls this from a command of its own. Otherwise the probe does, once the commands have ended.
  void take(Moment moment) noexcept;

  // For the adapter to fill in before the Submission ends.
  std::vector<std::shared_ptr<Work>> commands;
  bool is_taken_in_place = false;
  uint64_t bytes_held = 0;  // by copies and by the device, until it is concluded

 private:
  friend class Inspector;

  void collect_readouts(Moment moment);
  void conclude_with_readings();
  std::vector<TaskRef> rivals_for(const Operand& operand) const;
  void capture_into(Evidence& evidence) const;

  Inspected inspected_;
  std::vector<Region> regions_;
  std::vector<std::shared_ptr<MemoryHistory>> histories_;  // one for each region
  std::vector<uint64_t> versions_;
  std::shared_ptr<const KernelUse> use_;
  std::vector<Readout> before_;
  std::vector<Readout> after_;
  std::shared_ptr<Rivals> rivals_;
  std::shared_ptr<Snapshot> snapshot_;
  bool was_launched_ = false;
};

}  // namespace kautopsy::probe
