#include "config/tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "config/values.h"

namespace kautopsy {
namespace {

// In the order of their bits.
constexpr auto every_tool_name =
    std::to_array<std::string_view>({"memcheck", "racecheck", "initcheck", "synccheck", "fpcheck"});

ToolSet tools_named(const std::string& name) {
  if (name == "all") return all_tools;
  const auto* const found = std::ranges::find(every_tool_name, name);
  if (found == every_tool_name.end())
    throw InputError(fmt::format("expected {}, all or none", fmt::join(tool_names(all_tools), ", ")));
  return ToolSet{1} << (found - every_tool_name.begin());
}

}  // namespace

ToolSet parse_tools(std::string_view text) {
  if (const std::string word = normalized(text); word == "none" || word == "off") return 0;
  ToolSet tools = 0;
  for (const std::string& name : comma_separated(text)) tools |= tools_named(name);
  return tools;
}

std::vector<std::string> tool_names(ToolSet tools) {
  std::vector<std::string> names;
  for (size_t bit = 0; bit < every_tool_name.size(); ++bit) {
    if (((tools >> bit) & 1U) != 0) names.emplace_back(every_tool_name.at(bit));
  }
  return names;
}

std::string tools_text(ToolSet tools) {
  return tools != 0 ? fmt::format("{}", fmt::join(tool_names(tools), ",")) : "none";
}

}  // namespace kautopsy
