// The devices and streams of the C API, and the runtime's way of reading their memory.
#pragma once

#include <kautopsy/kautopsy.h>

#include <span>

#include "model/operator.h"
#include "probe/task.h"

namespace kautopsy::probe::api {

const Runtime& c_runtime();

void describe_device(const kautopsy_device* given);

// Defines it, and its device, on first use.
StreamRef stream_of(const TaskKey& key);

// Returns why it failed, or nothing. Hold no lock: it calls the program.
std::string read_device(uint32_t device, uint64_t address, std::span<char> destination);

// The block as it is now at its address.
Block reread(uint32_t device, const Block& block);

}  // namespace kautopsy::probe::api
