#include "report/export/project_paths.h"

namespace kautopsy::report {

const std::filesystem::path& project_root() {
  static const std::filesystem::path root = [] {
    std::error_code ignored;
    std::filesystem::path here = std::filesystem::current_path(ignored);
    for (auto folder = here; folder.has_relative_path(); folder = folder.parent_path()) {
      if (std::filesystem::exists(folder / ".git", ignored)) return folder;
    }
    return here;
  }();
  return root;
}

std::optional<std::string> path_in_project(const std::string& file) {
  std::filesystem::path path = std::filesystem::path(file).lexically_normal();
  if (path.is_absolute()) path = path.lexically_relative(project_root());
  if (path.empty() || *path.begin() == "..") return std::nullopt;
  return path.string();
}

}  // namespace kautopsy::report
