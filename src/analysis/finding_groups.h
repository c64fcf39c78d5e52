// Findings that a reader would take for one. Only the text joins them; programs get each of them.
#pragma once

#include "analysis/findings.h"

namespace kautopsy::analysis {

// Never empty. The first is the one to show, at first the earliest.
using FindingGroup = std::vector<const Finding*>;

// Whether one process's findings of this cause are joined too, wherever they were made.
inline bool is_tallied(Cause cause) { return is_waste(cause) || cause == Cause::failed_call; }

// Other findings are joined if different processes have them at the same place.
std::vector<FindingGroup> group_findings(std::span<const Finding> findings);

}  // namespace kautopsy::analysis
