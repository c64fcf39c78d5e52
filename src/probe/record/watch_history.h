#pragma once

#include <set>

#include "config/control.h"

namespace kautopsy::probe {

class Log;

// Keeps among the findings what was watched, and what the selection has matched. Not thread-safe.
class WatchHistory {
 public:
  explicit WatchHistory(Log& log) : log_(log) {}

  void add(ChangedBy by, const Watch& watch);
  // Once each.
  void add(const WatchFact& fact);

 private:
  Log& log_;
  std::set<WatchFact> facts_;
  size_t name_count_ = 0;
};

}  // namespace kautopsy::probe
