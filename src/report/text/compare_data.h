// A comparison of two runs, for programs and spreadsheets.
#pragma once

#include <ostream>

#include "compare/comparison.h"

namespace kautopsy::report {

void write_json(std::ostream& out, const analysis::Comparison& comparison, bool with_launches);

// A row for each pair, and for each launch that has no partner.
void write_csv(const std::function<void(std::string_view)>& write, const analysis::Comparison& comparison);

}  // namespace kautopsy::report
