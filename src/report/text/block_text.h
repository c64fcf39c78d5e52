// The words for findings in kernels that work on whole blocks, as Triton's do.
#pragma once

#include "analysis/findings.h"

namespace kautopsy::report {

inline bool is_about_blocks(const Violation& facts) { return facts.access && facts.access->is_blockwise; }

// "lane 104 of program 7".
std::string lane_text(const BadAccess& access);

// What follows the launch's name. Empty where the words for any kernel will do.
std::string block_message(Cause cause, const analysis::ViolationView& view);
std::string block_remedy(Cause cause, const Violation& facts);

}  // namespace kautopsy::report
