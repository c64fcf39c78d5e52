#pragma once

#include "simulator/run/frame.h"

namespace kautopsy::simulator {

// Adds a line for each lane to what the worker has printed.
void print_blocks(const Frame& frame, const Print& print);

}  // namespace kautopsy::simulator
