#include "base/system.h"

#include <filesystem>
#include <string>
#include <vector>

namespace kautopsy {

void close_descriptors_above(int last_kept) {
  std::vector<int> descriptors;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    descriptors.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : descriptors) {
    if (descriptor > last_kept) close(descriptor);
  }
}

}  // namespace kautopsy
