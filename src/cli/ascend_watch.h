// Ascend's runtime logs a fault and dumps the failed task by itself. This finds those files of one program.
#pragma once

#include <chrono>
#include <set>

#include "analysis/autopsy.h"
#include "cli/child.h"

namespace kautopsy::cli {

// The variables that would move these files change other things too, so the files stay where they are.
class AscendWatch {
 public:
  // Made before the program starts.
  explicit AscendWatch(const Config& config);

  // Called just before it starts. Turns the dumps on, unless the user has made a choice.
  void prepare(Environment& environment) const;

  // The files tell only a pid, and other jobs write to the same folders.
  void observe(const Child& child);

  // Copies the files into the run, and adds their faults to `supervision`. Returns whether it has changed
  // that.
  bool collect(const analysis::Autopsy& autopsy, Supervision& supervision);

 private:
  std::vector<store::Path> new_files_in(const store::Path& folder) const;
  std::vector<LoggedFault> read_logs(const analysis::Autopsy& autopsy, Supervision& supervision) const;
  void add_dumps(Supervision& supervision) const;
  void note_stray_logs(Supervision& supervision) const;
  void copy_into(const store::Path& run, Supervision& supervision) const;

  bool wants_dumps_;
  uint64_t copy_limit_;
  store::Path logs_;
  std::set<store::Path> work_folders_;
  std::set<uint32_t> pids_;
  std::filesystem::file_time_type start_;
  std::chrono::steady_clock::time_point next_observation_;
};

}  // namespace kautopsy::cli
