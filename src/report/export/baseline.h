// Suppressions for the findings that a project has today, so that its tests can start from green.
#pragma once

#include <vector>

#include "analysis/autopsy.h"

namespace kautopsy::report {

struct Baseline {
  std::vector<Suppression> rules;  // each as narrow as a rule can be, and without repeats
  size_t unsuppressible = 0;
};

// Of the errors and warnings.
Baseline baseline_of(const analysis::Autopsy& autopsy);

}  // namespace kautopsy::report
