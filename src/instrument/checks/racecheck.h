#pragma once

#include "instrument/checks/async_copies.h"
#include "instrument/checks/race_rules.h"
#include "instrument/checks/tool_context.h"

namespace kautopsy::instrument {

// Makes each access to local or global memory compare itself with the cells of its grains, and leave its
// work-item and time there. Time counts barriers. See emit/races.cl.
// It must add the first detectors. Returns definitions for the support code.
std::string add_race_checks(ToolContext& tool_context, const Traffic& traffic, const RaceRules& rules,
                            CopyEvents& events);

}  // namespace kautopsy::instrument
