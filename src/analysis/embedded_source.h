// Finds a kernel that was given as a string among the host's source files.
#pragma once

#include "analysis/views.h"
#include "model/violation.h"

namespace kautopsy::analysis {

struct PlaceInHost {
  Location location;
  bool is_on_stack = false;  // otherwise the file may only hold a copy
};

// Searches the files on the launch's stack, and then those beside the user's own line.
// Nothing if the line has a file of its own, or if no single place has it together with the code around it.
std::optional<PlaceInHost> place_in_host(const SourceLine& line, const TaskView& launch);

}  // namespace kautopsy::analysis
