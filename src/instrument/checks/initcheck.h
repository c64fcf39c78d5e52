#pragma once

#include "instrument/checks/marks.h"

namespace kautopsy::instrument {

// Marks each undefined byte with its source, and reports a marked branch, address or stored result.
void add_initialisation_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps);

}  // namespace kautopsy::instrument
