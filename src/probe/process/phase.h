// Where the program says that it is: its step and its named ranges. They mark the launches of every API.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/task.h"

namespace kautopsy::probe {

// For all threads.
// For a runtime that counts steps by itself. It has no effect once the program has set one.
void suggest_step(uint64_t step);
void set_step(uint64_t step);

// For this thread.
void push_range(std::string_view name);
void pop_range();

void mark_phase(Task& task);

}  // namespace kautopsy::probe
