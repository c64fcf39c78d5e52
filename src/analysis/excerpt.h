// The part of a live run that one block of a program has made. It is copied out as a run of its own, so that
// every verb works on it, and nothing that the program does later changes it.
#pragma once

#include <map>
#include <set>
#include <span>

#include "analysis/recording.h"

namespace kautopsy::analysis {

class Excerpt {
 public:
  // It begins now, and has the process `watcher` of this host and those that were started in its blocks.
  Excerpt(store::RunDirectory source, uint32_t watcher);

  // Writes all that it has so far, in the place of an earlier copy. Throws std::system_error.
  void copy_to(const store::RunDirectory& target, std::span<const Unchecked> gaps) const;

  bool is_watcher_alive() const;

  struct Position {
    uint64_t segment = 0;
    size_t record = 0;

    auto operator<=>(const Position&) const = default;
  };

  // Where a process stood at the beginning.
  struct Mark {
    Position findings;
    Position journal;
    Position inspections;
    std::map<store::Counter, uint64_t> counts;
    bool had_reached_limit = false;
  };

 private:
  bool is_watcher(const Recording& recording) const;
  bool includes(const Recording& recording) const;

  store::RunDirectory source_;
  uint32_t watcher_;
  std::map<store::Path, Mark> marks_;
  std::set<store::Path> left_out_;
};

}  // namespace kautopsy::analysis
