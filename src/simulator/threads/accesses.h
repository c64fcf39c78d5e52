// Checked accesses that the simulator makes for a kernel.
#pragma once

#include "simulator/threads/checker.h"

namespace kautopsy::threads {

struct Pointer {
  Site* site;
  uint64_t address;
  uint64_t origin;
};

void copy_checked(Thread& thread, const Pointer& target, const Pointer& source, uint64_t size);
void fill_checked(Thread& thread, const Pointer& target, int byte, uint64_t size, Mark mark);

}  // namespace kautopsy::threads
