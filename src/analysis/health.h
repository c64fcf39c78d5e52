// The steps of a training, as --audit has recorded them.
#pragma once

#include "analysis/recording.h"

namespace kautopsy::analysis {

// Those that were not thinned out, in the order in which they ran. What is damaged is added to the recording.
std::vector<StepHealth> steps_of(Recording& recording);

bool has_steps(const store::ProcessFolder& folder);

// "?" if its record is lost.
std::string parameter_name(const Recording& recording, uint32_t number);

}  // namespace kautopsy::analysis
