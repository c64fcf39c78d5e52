// An operator's exception, in words.
#pragma once

#include "analysis/findings.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// Null if the finding has none.
const BadValue* bad_value_of(const analysis::Finding& finding);
// "index 100 in 100 rows", or "NaN in self".
std::string bad_value_text(const BadValue& bad);

// What `subject` did, as one sentence.
std::string exception_message(const analysis::Finding& finding, const std::string& subject);
// The rest of the exception's text, the bad value, and where that came from.
void write_exception(Lines& out, const analysis::Finding& finding);

}  // namespace kautopsy::report
