// What the name of one of Ascend's kernels says of the operator behind it.
#pragma once

#include <string_view>

namespace kautopsy {

// Whether `op`, such as aten::index_select, is likely to launch `kernel`, such as
// GatherV3_9e31_high_performance_1. It is only a hint: an operator may launch any kernel.
bool may_launch(std::string_view op, std::string_view kernel);

}  // namespace kautopsy
