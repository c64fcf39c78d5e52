// The lines of a log or of pasted text, without the colours and the prefixes that launchers have added.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace kautopsy::importers {

// Who wrote something, as far as the text says.
struct Speaker {
  std::optional<uint32_t> rank;
  uint32_t pid = 0;
  uint32_t thread = 0;

  auto operator<=>(const Speaker&) const = default;
};

struct LogLine {
  uint64_t number = 0;
  Speaker speaker;  // a line without a prefix goes on from the one before
  std::string_view text;
  bool is_wrapped = false;  // a terminal has broken it at its edge, perhaps inside a word
};

// The next piece of a text, and an empty one at its end.
using TextPieces = std::function<std::string_view()>;

// Leaves out empty lines, and what Ascend's log has below the level ERROR. `visit` returns whether to go on.
void read_log_lines(const TextPieces& next, const std::function<bool(const LogLine&)>& visit);

}  // namespace kautopsy::importers
