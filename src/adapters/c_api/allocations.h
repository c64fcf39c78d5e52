// The blocks that allocators declare: in an adapter's memory, or in the address space of a device of the C
// API.
#pragma once

#include <kautopsy/kautopsy.h>

#include "probe/checks.h"

namespace kautopsy::probe::api {

void declare_allocation(const kautopsy_allocation* given);
void free_allocation(const kautopsy_allocation* given);

// The device's block at that address, or else those on either side. A block counts as it was at `time`, since
// an allocator that follows its stream's order may free it as soon as the launch is enqueued.
Zones device_blocks_near(uint32_t device, int64_t address, Id time);

}  // namespace kautopsy::probe::api
