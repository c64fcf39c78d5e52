// Writes that no readout judges: transfers, and launches that are not inspected. They are known when they are
// submitted, but may change origins only between the judgements of the launches before and after them.
#pragma once

#include <deque>
#include <vector>

#include "probe/inspect/memory_history.h"

namespace kautopsy::probe {

struct Write {
  ValueOriginRef origin;
  std::shared_ptr<MemoryHistory> to;
  std::vector<Range> ranges;
  std::shared_ptr<MemoryHistory> from;  // of a copy
  Range source;
};

// Thread-safe. It takes provenance_mutex() before its own lock.
class WriteQueue {
 public:
  // Call it under the lock that guards the histories.
  void add(Write write);

  // Before a launch is judged.
  void apply_before(const LiveTask& launch);
  // Keeps the queue short while nothing is judged.
  void apply_oldest();

 private:
  struct Waiting {
    Write write;
    std::array<TaskRef, 2> after;  // inspected launches

    bool is_ready() const;
  };

  void apply(Id before, bool also_ungated);

  Mutex mutex_;
  std::deque<Waiting> waiting_;
};

}  // namespace kautopsy::probe
