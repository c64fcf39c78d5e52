// Compares the processes' collectives, to tell who has kept the others waiting.
#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

// A member of a group that did not call what the others did.
struct Stray {
  std::shared_ptr<const Process> process;
  std::optional<TaskView> instead;  // what it called in that place
  CallSiteRef place;                // of that call, or else where it was last seen; may be null
  bool has_ended = false;           // before the others gave up
};

struct CollectiveMismatch {
  TaskView expected;  // what most have called
  std::vector<std::shared_ptr<const Process>> waiting;
  std::vector<Stray> strays;
  uint32_t unknown = 0;  // members of which the run has no collective in this group
  bool is_tie = false;   // as many have called something else, so nobody is blamed

  // For a send or a receive: what each rank waits in, for the next. The last waits for the stray, if there is
  // one.
  std::vector<TaskView> chain;
  std::optional<size_t> cycle_start;  // the one in the chain that the last waits for

  bool blames_one() const { return strays.size() == 1 && unknown == 0 && !is_tie; }
};

// Makes one finding of all the processes' stuck collectives, and adds one for a mismatch that ended the job.
void explain_collectives(const store::RunDirectory& run, Symbols& symbols, Autopsy& autopsy);

// A value that was received is only a note once the process that made it is known.
void credit_senders(Autopsy& autopsy);

}  // namespace kautopsy::analysis
