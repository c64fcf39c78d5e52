#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

// The last error about a NaN or an infinity before it in the same process, or null. That is for an operator
// that has refused such a value, and within one step for a device's assert.
const Finding* nonfinite_behind(const Finding& fault, const Autopsy& autopsy);

}  // namespace kautopsy::analysis
