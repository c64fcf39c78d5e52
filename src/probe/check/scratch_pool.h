// Device memory that a twin needs only while it runs.
#pragma once

#include "probe/checks.h"
#include "probe/task.h"
#include "probe/threads.h"
#include "probe/twins.h"

namespace kautopsy::probe {

struct Scratch {
  BufferRef buffer;  // null if there was no room
  uint64_t size = 0;
  uint64_t generation = 0;  // of the last launch that had it
  TaskRef user;
};

// Thread-safe. A launch holds its scratch until the driver has the launch, so that generations rise in the
// order in which launches run.
class ScratchPool {
 public:
  // With a generation of 0 if it is new.
  Scratch take(uint64_t size, const LiveTask& launch, ShadowDevice& device);
  void give_back(Scratch scratch, TaskRef launch);

 private:
  Mutex mutex_;
  std::vector<Scratch> spare_;
};

struct ScratchPools {
  ScratchPool cells;
  ScratchPool arenas;
};

}  // namespace kautopsy::probe
