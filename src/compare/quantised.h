// Operators that compute with small integers in the place of real numbers.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// Sets the quantum of such an operator, and the plain operators that it stands for.
void describe_quantised(std::string_view op, LaunchPattern& pattern);

// The relative error of a value that was rounded to steps of this share of its range.
double quantisation_noise(const Value& value, double quantum);

}  // namespace kautopsy::analysis::comparing
