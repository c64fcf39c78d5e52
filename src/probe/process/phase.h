#pragma once

#include <cstdint>
#include <string_view>

#include "model/task.h"
#include "probe/process.h"

namespace kautopsy::probe {

// Gives it the step and the ranges that the program has set.
void mark_phase(Task& task);

}  // namespace kautopsy::probe
