// One HTML file that needs nothing else. web/ has what runs in the browser. See docs/reference/report.md.
#pragma once

#include <string>

#include "analysis/autopsy.h"
#include "compare/comparison.h"
#include "report/export/arrays.h"

namespace kautopsy::report {

std::string run_page(const analysis::Autopsy& autopsy, analysis::Symbols& symbols,
                     const Checkpoint& checkpoint);

// `tested` and `symbols` are those of the comparison's second run.
std::string comparison_page(const analysis::Comparison& comparison, const analysis::Autopsy& tested,
                            analysis::Symbols& symbols, const Checkpoint& checkpoint);

}  // namespace kautopsy::report
