// Compares the hashes that each rank has taken of its replicas.
#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

// Ranks whose copies are alike.
struct ReplicaCamp {
  std::vector<uint32_t> ranks;
  double weight_norm = 0;
};

// The first parameters of one group to part.
struct ReplicaDrift {
  std::string keeper;
  std::vector<std::string> parameters;
  uint64_t parameter_count = 0;  // that were compared
  uint64_t seen_in_step = 0;
  std::optional<uint64_t> last_alike_in_step;  // nothing if they never were
  bool is_step_certain = false;                // no update between those two was thinned out
  std::optional<bool> had_alike_gradients;     // in that last step
  uint64_t reductions = 0;
  std::vector<ReplicaCamp> camps;  // the largest first

  uint64_t step() const { return is_step_certain ? last_alike_in_step.value_or(0) : seen_in_step; }
};

// Reads each process once, and again if some have parted. `judges_absence` is false while other supervisors
// may still be adding ranks.
void compare_replicas(const store::RunDirectory& run, bool judges_absence, Symbols& symbols,
                      Autopsy& autopsy);

}  // namespace kautopsy::analysis
