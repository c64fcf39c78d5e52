// Runs a program under the recorder, and reports while it runs and when it has ended.
#pragma once

#include <functional>

#include "analysis/autopsy.h"
#include "cli/ci_files.h"
#include "cli/settings.h"

namespace kautopsy::cli {

struct Job {
  Settings settings;
  std::vector<std::string> command;
  std::string title;  // names the run's folder
  bool fail_on_unchecked = false;
  CiFiles ci_files;
  bool is_own_helper = false;
  // If set, the program's output goes to this file and nothing is reported.
  store::Path quiet_output;
  // Adds what only the verb knows, once the program has ended.
  std::function<void(const analysis::Autopsy&, Supervision&)> conclude;
};

// Returns the exit status that the contract in docs/reference/usage.md gives.
int supervise(const Job& job);

}  // namespace kautopsy::cli
