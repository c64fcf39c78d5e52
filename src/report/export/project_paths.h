// Files that are kept in a project or uploaded from it must not depend on where it is checked out.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace kautopsy::report {

// The Git work tree around the current folder, or else that folder.
const std::filesystem::path& project_root();

// Nothing if the file lies outside the project. A relative name is taken to be in it.
std::optional<std::string> path_in_project(const std::string& file);

}  // namespace kautopsy::report
