#pragma once

#include "instrument/checks/marks.h"

namespace kautopsy::instrument {

// Marks each NaN or infinity that the kernel makes with the detector that made it, and reports a mark that
// reaches memory which outlives the kernel. See emit/nonfinite.cl.
void add_nonfinite_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps);

}  // namespace kautopsy::instrument
