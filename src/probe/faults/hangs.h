#pragma once

#include <chrono>
#include <set>
#include <span>

#include "probe/incidents.h"
#include "probe/record/monitor.h"
#include "probe/record/tracker.h"

namespace kautopsy::probe {

// Enforces --timeout. Only the time that a launch runs counts, not its time in a queue or in the compiler.
class HangWatch {
 public:
  // Does not return if it finds a hang.
  void check(std::span<const Observation> unfinished, std::chrono::nanoseconds elapsed);

 private:
  bool is_running(const Observation& one, bool is_first_in_stream);
  void report_overdue(std::span<const Observation> unfinished) const;
  [[noreturn]] void report_open_gate(const TaskRef& task) const;

  std::chrono::milliseconds timeout_ = process_config().timeout.value_or(std::chrono::milliseconds::max());
  std::chrono::milliseconds tick_ = monitor_tick();
  std::set<Id> devices_that_tell_running_;
  uint64_t ended_count_ = 0;
};

}  // namespace kautopsy::probe
