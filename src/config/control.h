// How what is watched changes during a run, and what is recorded of that. Enumerators are stored: append
// only.
#pragma once

#include "config/watch.h"

namespace kautopsy {

struct Assignment {
  std::string option;
  std::string value;
};

enum class Turn : uint8_t { none, on, off };

// One `kautopsy control`. It holds only what was named, so that commands cannot undo each other.
struct ControlChange {
  Turn turn = Turn::none;
  std::vector<Assignment> assignments;
};

struct SwitchState {
  // Throws InputError for an option or value that this version does not know, and then nothing has changed.
  void apply(const ControlChange& change);

  Watch watch;
  Watch before_off;  // has the modes that `on` brings back
};

// What a process tells `control` and the other processes.
struct ProcessStatus {
  uint64_t changes_taken = 0;
  Watch watch;
  bool has_reached_max_findings = false;
  bool has_reached_disk_budget = false;
};

// The part of --disk-budget that a process has set aside.
struct DiskClaim {
  uint64_t bytes = 0;
};

enum class ChangedBy : uint8_t { start, control, program };

struct WatchChange {
  ChangedBy by = ChangedBy::start;
  uint64_t time_ns = 0;  // since the epoch
  Watch watch;
};

// Written when it first becomes true, so that it survives a process that is killed.
struct WatchFact {
  enum class Kind : uint8_t {
    matched,      // `option` with the value `text` matched a launch
    name_seen,    // an operator's name, while a pattern had matched nothing
    passed_over,  // the selection with the flags `text` left a launch out
    chose,        // and it chose one
    unhonoured,   // a key of the config file
    paused,       // a mode was asked for, to begin later
  };

  Kind kind = Kind::matched;
  std::string text;
  std::string option;

  auto operator<=>(const WatchFact&) const = default;
};

}  // namespace kautopsy
