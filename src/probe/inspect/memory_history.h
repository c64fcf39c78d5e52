// What inspection knows of one allocation that is no view of another.
#pragma once

#include <deque>

#include "probe/inspect/provenance.h"

namespace kautopsy::probe {

// The tasks that may write to a launch's outputs while it runs.
struct Rival {
  TaskRef task;
  const Provenance* memory;
  Range range;
};
using Rivals = std::vector<Rival>;

// It follows the order of submission, under the inspector's lock. Only `provenance` follows that of
// execution.
class MemoryHistory {
 public:
  MemoryHistory(ValueOriginRef at_first, uint64_t watch_period)
      : provenance(std::move(at_first)), period(watch_period) {}

  // What is certainly there when `task` starts, or null.
  PlannedRef recall(const Extent& extent, Depth depth, const LiveTask& task) const;
  // What is there after `task`, unless another write has been submitted since `version`.
  void remember(const Extent& extent, const PlannedRef& reading, const TaskRef& task, uint64_t version);
  uint64_t version() const { return version_; }

  // `rivals` is null unless the task is inspected. It and the writers that it is not ordered after become
  // each other's rivals.
  void add_write(const TaskRef& task, Range range, const std::shared_ptr<Rivals>& rivals);
  // Whether something that is not ordered before the task may still write to the range.
  bool is_contested(Range range, const LiveTask& task) const;

  void map(const TaskRef& task, Range range, bool for_writing);
  void unmap();

  Provenance provenance;
  const uint64_t period;
  TaskRef last_inspected;

 private:
  struct Known {
    Extent extent;
    PlannedRef reading;
    TaskRef task;
  };
  struct Writer {
    TaskRef task;
    Range range;
    std::weak_ptr<Rivals> rivals;
  };

  void forget(Range range);

  std::vector<Known> known_;
  std::deque<Writer> writers_;
  TaskRef unlisted_writer_;  // the newest of those that found no room
  std::vector<Rival> write_maps_;
  size_t read_maps_ = 0;
  uint64_t version_ = 0;
};

// Whether its writes, and our readouts of them, are over.
bool is_over(const LiveTask& task);

}  // namespace kautopsy::probe
