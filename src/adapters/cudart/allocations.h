// Memory that the program has allocated through the API. All of it is for threads that hold api_mutex().
#pragma once

#include "cudart/commands.h"
#include "probe/runtime.h"

namespace kautopsy::cudart {

// What owns a region.
struct Allocated {
  bool is_released = false;  // by the program; the device may not have come to that
  bool is_registered = false;
  probe::Ref<Allocation> allocation;
  probe::Ref<Stack> released_at;
  std::shared_ptr<probe::Memory> memory;
};

inline Allocated* allocated_as(const threads::Region& region) {
  return static_cast<Allocated*>(region.owner.get());
}

// Null for a size of 0.
void* allocate(size_t size, threads::Space space, uint64_t address = 0);
// Null for memory that the device does not know. Throws an Error for device memory that is gone, or too
// small.
RegionRef region_for(uint64_t address, uint64_t size, bool writes);
RegionRef variable_at(const void* symbol);

// For the device's thread.
inline void release_now(threads::Region& region) { threads::regions().release(region); }
// While the device is idle.
void release_everything();
// Whether what is left at exit has been forgotten, and not just left to the system.
bool frees_its_memory();

}  // namespace kautopsy::cudart
