#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <span>
#include <string>

#include "analysis/autopsy.h"
#include "base/printable.h"

namespace kautopsy::report {

enum class Style : uint8_t { plain, strong, error, warning, note, good, command };

// The one way by which text reaches the terminal, so that all of it is escaped.
class Lines {
 public:
  // It has colours if the stream is a terminal, unless NO_COLOR is set.
  // Without a stream, it only collects text().
  explicit Lines(std::FILE* stream);
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines() { flush(); }

  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    add_styled({{Style::plain, fmt::format(format, std::forward<Arguments>(arguments)...)}});
  }

  // One line. Only the caller chooses the styles, and nothing in the text can.
  void add_styled(std::initializer_list<std::pair<Style, std::string_view>> parts);

  // A labelled line below a finding's first. It is left out if it has no text.
  void add_field(std::string_view label, std::string_view text) {
    if (!text.empty()) add("  {:<9} {}", label, text);
  }

  // Text that has line breaks of its own.
  void add_block(std::string_view indent, std::string_view text);

  // In one piece, so that the reports of several ranks do not mix. A closed stream is not our failure.
  void flush();

  const std::string& text() const { return pending_; }

 private:
  std::FILE* stream_;
  bool has_colours_;
  std::string pending_;
};

}  // namespace kautopsy::report
