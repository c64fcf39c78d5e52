// What the checks found, in words.
#pragma once

#include "analysis/autopsy.h"
#include "model/violation.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// `subject` names the launch, if there is one.
std::string violation_message(const analysis::Finding& finding, const std::string& subject);

// What follows "was still running after 10 s". It may be empty.
std::string hang_clues_text(const analysis::Finding& finding);

// What would order the two sides of a race, or the like. It may be empty.
std::string remedy_text(Cause cause, const Violation& facts);
std::string operand_text(double number, const Arithmetic& arithmetic);

// What a code offset is in.
std::string kernel_of(const analysis::Finding& finding);

// The lines between the message and the launch's details.
void write_violation(Lines& out, const analysis::Finding& finding);

// For the summary: ", 3 checked by memcheck".
std::string checked_text(const analysis::Autopsy& autopsy);
std::string suppressed_text(const analysis::Autopsy& autopsy);
void write_suppressions(Lines& out, const analysis::Autopsy& autopsy, bool with_unused);

}  // namespace kautopsy::report
