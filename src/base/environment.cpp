#include "base/environment.h"

#include <sys/utsname.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace kautopsy {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

uint64_t wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<TaskStatus> task_status(const std::string& folder) {
  std::string line;
  std::getline(std::ifstream(folder + "/stat"), line, '\0');
  // The name in between may hold any character.
  const size_t name_end = line.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  std::istringstream fields(line.substr(0, line.find(' ')) + line.substr(name_end + 1));
  TaskStatus status;
  return fields >> status.id >> status.state >> status.parent ? std::optional(status) : std::nullopt;
}

}  // namespace kautopsy
