// The faults that a runtime reports through the C API, in words.
#pragma once

#include "analysis/findings.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// These two are for a finding that has a report.
std::string reported_message(const analysis::Finding& finding);
void write_report(Lines& out, const analysis::Finding& finding);

// The numbers of the words that differ; none unless both are known.
std::vector<size_t> changed_words(const Block& before, const Block& after);

}  // namespace kautopsy::report
