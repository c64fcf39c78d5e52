// What --audit has found, in words.
#pragma once

#include "analysis/replicas.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// What `subject` did, as one sentence.
std::string audit_message(const analysis::Finding& finding, const std::string& subject);
// Empty unless --audit found it.
std::string audit_advice(const analysis::Finding& finding);
// The numbers behind it, and the advice.
void write_audit(Lines& out, const analysis::Finding& finding);

// How much was audited, if anything was.
void write_audit_totals(Lines& out, const analysis::Autopsy& autopsy);

}  // namespace kautopsy::report
