#pragma once

#include "probe/inspect/memory_history.h"
#include "probe/inspect/operands.h"
#include "probe/memory/snapshot.h"
#include "probe/readouts.h"

namespace kautopsy::probe {

class PlannedInspection : public LaunchInspection {
 public:
  void take(Moment moment) noexcept override;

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
  std::shared_ptr<Rivals> rivals_;
  std::shared_ptr<Snapshot> snapshot_;
  bool was_launched_ = false;
};

}  // namespace kautopsy::probe
