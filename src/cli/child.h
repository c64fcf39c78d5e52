#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/settings.h"
#include "store/files.h"

namespace kautopsy::cli {

// The command could not be started; `status` is 126 or 127, as in a shell.
struct StartError : std::runtime_error {
  StartError(const std::string& message, int exit_status)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

// A program that inherits our streams and signal settings. While it exists, signals that are meant for
// it come to wait() instead of ending this process.
class Child {
 public:
  // With `output`, both of its output streams go to that file.
  Child(const std::vector<std::string>& command, const Environment& additions,
        const store::Path& output = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  struct Received {
    int signal;
    bool child_got_it_too;  // a terminal signals the whole group
  };
  // Returns when the child has ended, a signal has come, or the time is over.
  std::optional<Received> wait(std::chrono::milliseconds limit);

  pid_t pid() const { return pid_; }
  bool has_ended() const { return has_ended_; }
  int wait_status() const { return wait_status_; }
  // It and its descendants.
  std::set<pid_t> family() const;
  void send(int signal) const;
  // Asks it and its descendants to end, and kills those that do not.
  void end_with_descendants(std::chrono::milliseconds grace);

 private:
  sigset_t watched_{};
  sigset_t original_mask_{};
  pid_t pid_ = 0;
  bool has_ended_ = false;
  int wait_status_ = 0;
};

}  // namespace kautopsy::cli
