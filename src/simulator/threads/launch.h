// One launch of a kernel that is compiled for the host. Launches run one at a time.
#pragma once

#include <atomic>
#include <string>

#include "simulator/threads/findings.h"

namespace kautopsy::threads {

// The device that the simulator claims to be. All the blocks that fit on it can wait for each other.
constexpr uint32_t multiprocessors = 4;
constexpr uint32_t threads_per_multiprocessor = 2048;
constexpr uint32_t blocks_per_multiprocessor = 32;

struct Launch {
  const KernelCode* kernel = nullptr;
  ThreadView::Triple grid{};
  ThreadView::Triple block{};
  uint32_t dynamic_shared_size = 0;
  bool is_cooperative = false;
  uint64_t stack_size = 0;  // for calls that recurse
  uint64_t heap_size = 0;
  const char* arguments = nullptr;
  ToolSet tools = 0;
  TurnRef turn;

  Findings findings;
  std::atomic<Failure> failure = Failure::none;

  uint64_t block_count() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint32_t threads_per_block() const { return block[0] * block[1] * block[2]; }
};

void run(Launch& launch);

// Makes its kernels, variables and functions known.
void add_unit(const UnitCode& unit);
// Null if there is none.
const KernelCode* kernel_with_stub(const void* stub);
std::vector<const KernelCode*> kernels_named(std::string_view symbol);
const void* checked_form_of(const void* function);
// Those that a launch of it may use.
std::vector<Variable*> shared_variables_of(const KernelCode& kernel);

// Writes what kernels have printed to standard output.
void flush_printed_text();

}  // namespace kautopsy::threads
