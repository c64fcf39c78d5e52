#pragma once

#include <atomic>
#include <span>

#include "config/config.h"
#include "probe/process.h"
#include "probe/process/stacks.h"
#include "probe/record/events.h"
#include "probe/record/log.h"
#include "probe/record/notes.h"
#include "probe/record/tracker.h"
#include "probe/threads.h"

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

}  // namespace kautopsy::probe
