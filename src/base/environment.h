// What a process can learn of its surroundings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kautopsy {

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

std::string host_name();

uint64_t wall_clock_ns();

struct TaskStatus {
  int id = 0;
  char state = 0;  // 'R' while it runs or could
  int parent = 0;
};

// Of the process or thread with this folder in /proc; nothing if it has gone.
std::optional<TaskStatus> task_status(const std::string& folder);

}  // namespace kautopsy
