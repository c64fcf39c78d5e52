// The health of a training, cut down to what a page can plot.
#pragma once

#include "report/json/json_parts.h"

namespace kautopsy::report {

// Null if the run has no training steps. Damage is added to `unchecked`.
Json health_plots(const analysis::Autopsy& autopsy, std::vector<Unchecked>& unchecked);

}  // namespace kautopsy::report
