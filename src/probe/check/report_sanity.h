// A driver may compile a twin wrongly. What that reports is not the program's fault, and often cannot be
// true.
#pragma once

#include "probe/check/twin_report.h"

namespace kautopsy::probe {

// A claim of the report's that contradicts the launch, such as "a work-item that the launch does not have".
std::optional<std::string_view> impossible_claim(std::span<const char> report, const Twin& twin,
                                                 const LiveTask& launch, const LaunchBounds& bounds);

}  // namespace kautopsy::probe
