#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/capture.h"
#include "model/incident.h"
#include "model/logged_fault.h"

namespace kautopsy {

// A process that recorded.
struct Process {
  std::string host;
  uint32_t pid = 0;
  std::optional<uint32_t> rank;
  std::vector<std::string> command;
  uint64_t start_ns = 0;   // since the epoch
  std::string supervisor;  // names the Supervision that it ran under, if any
  bool synchronous = false;
};

// How a replay's outputs compare with those in its capture.
struct ReplayResult {
  std::string capture;
  uint32_t compared = 0;
  std::vector<std::string> differing;  // names of arguments
  CaptureReason reason = CaptureReason::requested;
};

// What `kautopsy run` started, and how that ended. The ranks of a job have one each.
struct Supervision {
  std::string name;
  std::vector<std::string> command;
  std::vector<std::string> options;  // as flags, for the commands that a report suggests
  uint32_t pid = 0;
  std::optional<uint32_t> exit_code;
  uint32_t signal = 0;
  uint64_t end_ns = 0;  // since the epoch; 0 while it runs
  uint32_t interrupted_by = 0;
  std::vector<Unchecked> unchecked;
  std::optional<ReplayResult> replay;
  std::vector<LoggedFault> faults;  // collected once it has ended
};

}  // namespace kautopsy
