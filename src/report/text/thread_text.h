// The words for findings in kernels that have threads, warps and blocks, as CUDA's do.
#pragma once

#include "analysis/findings.h"

namespace kautopsy::report {

inline bool is_about_threads(const Violation& facts) { return facts.access && facts.access->is_of_thread; }

// "threadIdx 3 in blockIdx 7".
std::string thread_text(const BadAccess& access);
// The other side of a race within a launch.
std::string_view rival_thread_text(Circumstance between);
// What keeps a race from being ordered.
std::string_view missing_order_text(Cause cause, Circumstance between);

// What follows the launch's name. Empty where the words for any kernel will do.
std::string thread_message(Cause cause, const Violation& facts);
std::string thread_remedy(Cause cause, const Violation& facts);

}  // namespace kautopsy::report
