#pragma once

#include "analysis/autopsy.h"
#include "analysis/capture_view.h"
#include "analysis/finding_groups.h"
#include "report/text/lines.h"
#include "report/text/printed_finding.h"

namespace kautopsy::report {

enum class Detail : uint8_t {
  brief,  // after a run, below the program's own output
  full,
};

void write_autopsy(Lines& out, const analysis::Autopsy& autopsy, Detail detail,
                   const PrintedFinding* printed = nullptr);
void write_finding(Lines& out, const analysis::Finding& finding, const analysis::Autopsy& autopsy);
// The first in full, and where the others were found.
void write_findings(Lines& out, const analysis::FindingGroup& group, const analysis::Autopsy& autopsy);
void write_in_flight(Lines& out, const analysis::ProcessSummary& summary);
void write_launches(Lines& out, const analysis::Autopsy& autopsy, analysis::Symbols& symbols);
void write_capture(Lines& out, const analysis::CaptureView& capture);

// "3 launches, 1 error".
std::string summary_of(const analysis::Autopsy& autopsy);
std::string outcome_text(const Supervision& supervision);

}  // namespace kautopsy::report
