#include "model/imported.h"

#include <algorithm>

namespace kautopsy {
namespace {

std::string_view take_last_part(std::string_view& name) {
  const size_t dot = name.rfind('.');
  const std::string_view part = name.substr(dot + 1);
  name = name.substr(0, dot == std::string_view::npos ? 0 : dot);
  return part;
}

bool is_call_number(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace

// Paths and the names of operators have dots too, so the name is taken apart from both ends.
std::optional<EntryName> parse_entry_name(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  EntryName entry{.kind = name.substr(0, dot)};
  entry.is_module = entry.kind == "Module" || entry.kind == "Cell";
  name.remove_prefix(dot + 1);
  std::string_view direction = take_last_part(name);
  if (is_call_number(direction)) {
    direction = take_last_part(name);
  } else if (direction != "parameters_grad" && !is_call_number(take_last_part(name))) {
    return std::nullopt;
  }
  entry.has_parameter_gradients = direction == "parameters_grad";
  if (direction != "forward" && direction != "backward" && !entry.has_parameter_gradients)
    return std::nullopt;
  entry.phase = direction == "forward" ? Phase::forward : Phase::backward;
  // As in Aten.div.Tensor, whose last part is the overload.
  if (entry.kind == "Aten" && name.find('.') != std::string_view::npos) take_last_part(name);
  entry.type = take_last_part(name);
  if (entry.is_module) entry.module = name;
  return entry.type.empty() ? std::nullopt : std::optional(entry);
}

}  // namespace kautopsy
