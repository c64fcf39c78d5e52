#include "analysis/library_line.h"

#include <algorithm>
#include <array>

namespace kautopsy::analysis {
namespace {

// Their lines only lead to an operator, whose name says as much.
constexpr auto framework_packages =
    std::to_array<std::string_view>({"torch", "torch_npu", "triton", "kautopsy"});

// Empty if it is in none.
std::string_view package_of(std::string_view file) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t start = file.rfind(folder); start != std::string_view::npos) {
      file.remove_prefix(start + folder.size());
      return file.substr(0, file.find('/'));
    }
  }
  return {};
}

}  // namespace

bool is_in_package(std::string_view file) { return !package_of(file).empty(); }

std::optional<Location> library_line_of(const CallSite& site) {
  if (!site.own_line || is_in_package(site.own_line->file)) return std::nullopt;
  std::vector<const Location*> candidates;
  for (const Location& frame : site.stack) {
    // A native frame belongs to a launch that no framework has described.
    if (!frame.binary.empty()) return std::nullopt;
    if (frame.file == site.own_line->file && frame.line == site.own_line->line) break;
    if (is_in_package(frame.file) && std::ranges::count(framework_packages, package_of(frame.file)) == 0)
      candidates.push_back(&frame);
  }
  if (candidates.empty()) return std::nullopt;
  // Hooks and helpers of other packages can lie between a model and its operator.
  const auto model = std::ranges::find(candidates, "forward", &Location::function);
  const std::string_view package =
      package_of((model != candidates.end() ? *model : candidates.front())->file);
  return **std::ranges::find(candidates, package,
                             [](const Location* frame) { return package_of(frame->file); });
}

}  // namespace kautopsy::analysis
