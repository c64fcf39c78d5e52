// Follows every task while inspection is on: plans the readouts of the chosen launches, and keeps track of
// who else writes, so that nothing is read twice and nobody is blamed for another's work.
#pragma once

#include <deque>
#include <unordered_map>

#include "probe/inspect/launch_inspection.h"
#include "probe/inspect/write_queue.h"

namespace kautopsy::probe {

using InspectionRef = std::shared_ptr<PlannedInspection>;

class Inspector {
 public:
  // For each task, before it is tracked. Slow for a kernel's first launch.
  void prepare(const Flight& flight);

  // For each task, once it is tracked: one of these two. The plan is null if there is nothing to read.
  void follow(const Flight& flight, uint64_t period);
  InspectionRef plan(const Flight& launch);
  // Once the adapter has ordered the readouts.
  void commit(const InspectionRef& inspection, bool was_launched);

  // Concludes the inspections whose commands have ended. Unless `is_thorough`, it stays near the oldest.
  void poll(bool is_thorough);
  // Nothing more will be learnt of the launch.
  static void close(LiveTask& launch) noexcept;
  // At the end of the process: gives the device a little time for what is left.
  void finish();
  // At the end of the process. It does not call the driver.
  void report_unfinished();

  // From now on, something may write to memory without telling which.
  void distrust_all();

  void apply_writes_before(const LiveTask& launch) { writes_.apply_before(launch); }
  Rivals copy_of(const Rivals& rivals);

 private:
  struct Ended {
    InspectionRef inspection;
    Progress progress;
  };

  std::shared_ptr<const KernelUse> learn_use(const LiveTask& launch);
  std::shared_ptr<const KernelUse> known_use(Id kernel);
  static const std::shared_ptr<MemoryHistory>& history_of(const Region& region, uint64_t period);
  void follow_transfer(const Flight& flight, uint64_t period);
  void add_write(const TaskRef& task, const Region& region, uint64_t period);
  void add_indirect_writes(const Flight& launch, uint64_t period);
  void plan_readouts(PlannedInspection& inspection, size_t region, Operand& operand) const;
  // Those that only the device holds up.
  std::vector<InspectionRef> unfinished();
  std::vector<InspectionRef> candidates(Id stream, bool is_thorough);
  bool take_ended(Id stream, bool is_thorough, std::vector<Ended>& ended);
  // In the order of submission.
  std::vector<Ended> take_ended(bool is_thorough);

  Mutex mutex_;  // after provenance_mutex(), and before that of the writes
  std::unordered_map<Id, std::pair<std::weak_ptr<const store::Definition>, std::shared_ptr<const KernelUse>>>
      uses_;
  WriteQueue writes_;
  std::map<Id, std::deque<InspectionRef>> pending_;  // by stream
  std::atomic<size_t> pending_count_ = 0;
  std::atomic<uint64_t> bytes_held_ = 0;
  std::atomic<Id> last_stream_ = 0;
  std::atomic<bool> is_concluding_ = false;
  bool trusts_nothing_ = false;
  std::mutex poll_mutex_;
};

void add_inspection_listeners();

inline Inspector& inspector() { return PerProcess<Inspector>::get(); }

}  // namespace kautopsy::probe
