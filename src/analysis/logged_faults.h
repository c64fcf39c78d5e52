// Joins what a runtime logged during a run to what the framework above it has seen.
#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

// A fault that no framework has reported becomes a finding of its own.
void add_logged_faults(const Supervision& supervision, Autopsy& autopsy);

}  // namespace kautopsy::analysis
