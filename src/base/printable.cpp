#include "base/printable.h"

#include <fmt/format.h>

namespace kautopsy {

std::string printable(std::string_view text) {
  // fmt's debug format does the escaping. It also quotes, and escapes quotes and backslashes,
  // which would garble source lines.
  const std::string quoted = fmt::format("{:?}", text);
  std::string result;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '\\' || quoted[i + 1] == '"')) ++i;
    result += quoted[i];
  }
  return result;
}

}  // namespace kautopsy
