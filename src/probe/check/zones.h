// The parts of memory that a launch may touch, where that is not simply all of an allocation: the blocks that
// an allocator has declared, and the regions that the host has mapped.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "probe/checks.h"

namespace kautopsy::probe {

struct ArgumentZones {
  Zones zones;
  Ref<Stack> wholly_mapped_at;  // then the zones leave that out
  bool is_wholly_mapped = false;
  bool has_doubtful_mapping = false;
};

// From the pointer that lies `offset` bytes into the memory.
ArgumentZones zones_of(Memory& memory, uint64_t offset, const LiveTask& launch);

// All shared memory that the program holds, from address 0.
Zones shared_zones();

}  // namespace kautopsy::probe
