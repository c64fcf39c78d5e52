// What the processes of a run know of each other's ends.
#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

class Endings {
 public:
  void add(const Recording& recording);

  // Drops the exceptions that were passed on and ended nothing, and clears the workers that were told to end.
  void settle(Autopsy& autopsy) const;

 private:
  std::vector<std::pair<std::shared_ptr<const Process>, FatalException>> exceptions_;
  std::vector<std::pair<std::shared_ptr<const Process>, Dismissal>> dismissals_;
};

// Drops the exceptions that only tell of another finding: a device's fault, or a rank that has failed.
void drop_echoing_exceptions(Autopsy& autopsy);

}  // namespace kautopsy::analysis
