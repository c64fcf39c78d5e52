// What a finding says, in words that the text and the JSON share.
#pragma once

#include <string>
#include <vector>

#include "analysis/autopsy.h"

namespace kautopsy::report {

// One sentence: what happened, and to whom.
std::string message_of(const analysis::Finding& finding);

// "8 bytes past the end of out (buffer 2, 4000 bytes)".
std::string bearing_text(const analysis::Bearing& bearing);

struct NextStep {
  std::string purpose;
  std::string command;
};

std::vector<NextStep> next_steps(const analysis::Finding& finding, const analysis::Autopsy& autopsy);

}  // namespace kautopsy::report
