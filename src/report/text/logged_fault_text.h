// The faults that a runtime's log or dump tells of, in words.
#pragma once

#include "analysis/findings.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// No framework has seen it.
inline bool is_only_logged(const analysis::Finding& finding) {
  return finding.logged && finding.incident.cause == Cause::reported_fault;
}

// `subject` is whom the framework's evidence accuses.
std::string logged_message(const analysis::Finding& finding, const std::string& subject);
void write_logged_fault(Lines& out, const LoggedFault& fault);

}  // namespace kautopsy::report
