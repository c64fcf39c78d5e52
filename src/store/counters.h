// The numbers of a process that change too often to be records, and the sign that it is alive.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "store/files.h"

namespace kautopsy::store {

// Positions in the file: append only.
// NOLINTNEXTLINE(performance-enum-size, cert-int09-c, readability-enum-initial-value): most have no name
enum class Counter : uint32_t {
  launches,
  lost_records,
  loss_errno,
  exited,  // 1 once the process has run its exit handlers
  journal_first,
  journal_end,
  findings_first,
  findings_end,
  awaits_end,  // 1 once a hang is written down, and the supervisor should end the program
  inspections_first,
  inspections_end,
  inspections_open,  // planned, and not concluded
  checks_open = 20,  // launches whose reports have not been read
  launches_checked,
  tools_used,  // a ToolSet of those that were asked for
  tools_run,   // those of them that have checked a launch
  has_collectives = 24,
  job_size,
  lost_errors,
  has_no_lock,        // 1 if the file system has none
  exit_us,            // since the start of the process. Runs of earlier releases have 0
  first_repeat = 32,  // from here on, one for each note
};

constexpr uint32_t counter_count = 1024;
constexpr uint32_t repeat_counter_count = counter_count - static_cast<uint32_t>(Counter::first_repeat);

constexpr Counter repeat_counter(uint32_t index) {
  return static_cast<Counter>(static_cast<uint32_t>(Counter::first_repeat) + index);
}

// Holds a lock on the file for as long as the process lives, through its mapping.
class CounterWriter {
 public:
  explicit CounterWriter(const Path& path);

  void set(Counter counter, uint64_t value);

 private:
  std::unique_ptr<Mapping> mapping_;
};

class Counters {
 public:
  explicit Counters(const Path& path);

  std::optional<uint64_t> get(Counter counter) const;
  bool is_locked() const { return is_locked_; }
  const std::string& problem() const { return problem_; }

 private:
  std::array<uint64_t, counter_count> words_{};
  bool is_locked_ = false;
  std::string problem_;
};

}  // namespace kautopsy::store
