#pragma once

#include "analysis/autopsy.h"

namespace kautopsy::analysis {

// For a device's assert: the last error about a NaN or an infinity in the same process and step. Else null.
const Finding* nonfinite_behind(const Finding& fault, const Autopsy& autopsy);

}  // namespace kautopsy::analysis
