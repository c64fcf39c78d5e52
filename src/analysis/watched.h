// What the processes of a run were told to watch, and what of that never came.
#pragma once

#include <set>

#include "analysis/autopsy.h"
#include "config/control.h"

namespace kautopsy::analysis {

struct Watched {
  std::vector<WatchChange> changes;  // in their order; none while all is as by default
  std::set<WatchFact> facts;
};

Watched watched_by(const store::ProcessFolder& process);

// Lists as unchecked the config file's keys that had no effect, and the selections that matched nothing
// in any process of the run. `own` is as for examine().
void add_unmatched(const store::RunDirectory& run, const Supervision* own, Autopsy& autopsy);

}  // namespace kautopsy::analysis
