#pragma once

#include "analysis/views.h"

namespace kautopsy::analysis {

// Whether it is a file of an installed Python package.
bool is_in_package(std::string_view file);

// Where the user's line only calls a library, such as a trainer: the line of that library that matters.
std::optional<Location> library_line_of(const CallSite& site);

}  // namespace kautopsy::analysis
