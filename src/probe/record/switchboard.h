// The state behind switches.h. A thread of its own looks for `kautopsy control`'s changes, and that command
// waits for its answer. So a launch reads only this process's memory, whatever happens to the files.
#pragma once

#include <atomic>
#include <mutex>

#include "config/selection.h"
#include "probe/record/disk_share.h"
#include "probe/record/watch_history.h"
#include "probe/switches.h"

namespace kautopsy::probe {

class Switchboard {
 public:
  Switchboard();

  Watch watch();
  Wants select(const Candidate& launch);
  bool admit_finding();
  bool is_full() {
    const std::lock_guard lock(mutex_);
    return has_reached_max_findings();
  }
  bool spend_disk(uint64_t bytes);
  void change(const std::function<void(Watch&)>& edit);

  // True until the settings are read, also in a forked child.
  static inline std::atomic<bool> is_active = true;
  static inline std::atomic<void (*)()> listener;

  std::atomic<uint64_t> period = 0;
  std::atomic<ToolSet> tools = 0;
  std::atomic<bool> needs_numbers = false;
  std::atomic<bool> is_verbose = false;

 private:
  [[noreturn]] void listen(bool listener_is_inherited);
  void take_changes(SwitchState& state);
  void answer();

  // These need the lock.
  void adopt(const SwitchState& state, ChangedBy by);
  void use(const Selection& selection);
  void publish();
  void note_choice(bool is_chosen);
  bool has_reached_max_findings() const;
  void report_max_findings() const;

  const std::optional<uint32_t> rank_;
  // Without a run, there are only the settings.
  std::optional<store::RunDirectory> run_;
  std::optional<store::ProcessFolder> folder_;
  std::optional<DiskShare> disk_;
  std::optional<WatchHistory> history_;

  std::mutex mutex_;
  SwitchState state_;
  Selector selector_{Selection()};
  Wants wants_;  // of a launch that is chosen
  ToolSet tools_used_ = 0;
  uint64_t changes_taken_ = 0;
  uint64_t finding_count_ = 0;
  bool is_out_of_disk_ = false;
  bool has_chosen_ = false;  // with this selection
  bool has_passed_over_ = false;
  bool status_is_stale_ = false;
};

// So that `control` finds a process that has launched nothing yet.
void start_switchboard();

}  // namespace kautopsy::probe
