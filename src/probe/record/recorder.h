#pragma once

#include <atomic>
#include <span>

#include "config/config.h"
#include "probe/memory/memories.h"
#include "probe/process/per_process.h"
#include "probe/process/stacks.h"
#include "probe/record/log.h"
#include "probe/record/notes.h"
#include "probe/record/tracker.h"

namespace kautopsy::probe {

// All that one process records with.
struct Recorder {
  Recorder();

  // Tells the threads that wait for an investigation that it is not stuck.
  void show_progress() { ++heartbeat; }
  // Returns when no investigation is under way, or when it is stuck. Safe in a signal handler.
  void wait_while_investigating() const noexcept;

  const Config& config;
  Log log;
  Stacks stacks;
  Tracker tracker{log};
  Memories memories;
  Notes notes{log};

  std::atomic<uint64_t> stream_count = 0;
  std::atomic<uint64_t> allocation_count = 0;
  std::atomic<uint32_t> waiting_threads = 0;
  std::atomic<uint32_t> open_gates = 0;
  std::atomic<uint32_t> stream_waits = 0;  // of our own, under --sync
  std::atomic<bool> launch_turn_taken = false;
  std::atomic<bool> investigating = false;
  std::atomic<uint64_t> heartbeat = 0;
  mutable std::atomic<bool> investigation_is_stuck = false;
};

inline Recorder& recorder() { return PerProcess<Recorder>::get(); }

// Read from the environment once, before the program can change it or its folder.
const Config& process_config();
// For a recording that the program starts itself. Call it before attach().
void set_process_config(Config config);

void add_runtime(const Runtime& runtime);
std::vector<const Runtime*> attached_runtimes();

Id next_id();

uint64_t elapsed_ns();

}  // namespace kautopsy::probe
