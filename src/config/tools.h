// The tools of `kautopsy check`. A set of them is stored in runs, so a tool's bit never changes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kautopsy {

using ToolSet = uint32_t;

constexpr ToolSet memcheck_tool = 1;
constexpr ToolSet racecheck_tool = 2;
constexpr ToolSet initcheck_tool = 4;
constexpr ToolSet synccheck_tool = 8;
constexpr ToolSet fpcheck_tool = 16;
constexpr ToolSet all_tools = memcheck_tool | racecheck_tool | initcheck_tool | synccheck_tool | fpcheck_tool;

// Names with commas between, "all" or "none". Throws an InputError that says what was expected.
ToolSet parse_tools(std::string_view text);

std::vector<std::string> tool_names(ToolSet tools);
// As parse_tools() reads it.
std::string tools_text(ToolSet tools);

}  // namespace kautopsy
