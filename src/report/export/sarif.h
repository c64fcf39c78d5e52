// A run's findings as SARIF 2.1.0, which code hosts show beside the source. See docs/guides/ci.md.
#pragma once

#include <string>

#include "analysis/autopsy.h"

namespace kautopsy::report {

// A code host keeps uploads apart by their category, which may be empty.
std::string sarif_of(const analysis::Autopsy& autopsy, const std::string& category);

}  // namespace kautopsy::report
