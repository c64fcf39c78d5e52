#pragma once

#include <cstdint>
#include <string_view>

#include "model/task.h"
#include "probe/process.h"

namespace kautopsy::probe {

// Gives it the step and the ranges that the program has set.
void mark_phase(Task& task);

// The step that a runtime suggests for the next task counts as 0, whatever the program has set so far.
void restart_steps();

}  // namespace kautopsy::probe
