// Numbers each group's collectives, and notices those that never end.
#pragma once

#include <chrono>

#include "torch/device/device_stream.h"
#include "torch/facts.h"

namespace kautopsy::pytorch {

// Under --timeout, when the default group has been made.
void join_job(uint32_t rank, void* python_thread);

// Sends and receives are numbered apart from the group's collectives.
std::optional<Collective> join_collective(const abi::Call& call);
// Once it has been handed over. This takes the reference to its work. On a device, it cannot start before its
// stream has reached the position.
void follow_collective(const probe::TaskRef& launch, const abi::Call& call, DeviceStream* stream,
                       uint64_t position);

// These two surround the program's wait for a work. It is null if the work is not known.
struct WorkWait;
WorkWait* begin_wait(const void* work, bool holds_program);
void end_wait(WorkWait* wait);

bool has_collectives();

// Under --timeout: ends the program over a collective that is stuck, and notes where an idle process is.
void watch_collectives(std::chrono::nanoseconds elapsed);

}  // namespace kautopsy::pytorch
