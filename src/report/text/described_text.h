// Tasks that a runtime has described through the C API, and the faults that it reports, in words.
#pragma once

#include "analysis/findings.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// For a finding that has a report.
std::string reported_message(const analysis::Finding& finding);
// All between the first line and the suspects.
void write_report(Lines& out, const analysis::Finding& finding);

// These need a task that has a description.
void write_described_launch(Lines& out, const analysis::TaskView& launch);
void write_described_line(Lines& out, const analysis::TaskView& launch);

// The numbers of the words that differ; none unless both are known.
std::vector<size_t> changed_words(const Block& before, const Block& after);

}  // namespace kautopsy::report
