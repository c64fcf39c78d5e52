// Ranks that did not call the same collective, in words.
#pragma once

#include "analysis/collectives.h"
#include "report/text/lines.h"

namespace kautopsy::report {

std::string mismatch_message(const analysis::Finding& finding);
void write_mismatch(Lines& out, const analysis::CollectiveMismatch& mismatch);

}  // namespace kautopsy::report
