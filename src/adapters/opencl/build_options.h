#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kautopsy::opencl {

// The options of a build, with the -I folders taken out.
struct BuildOptions {
  explicit BuildOptions(std::string_view text);

  std::vector<std::filesystem::path> include_folders;
  std::string others;  // as they were written
};

}  // namespace kautopsy::opencl
