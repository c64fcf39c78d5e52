#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <span>
#include <string>

#include "analysis/autopsy.h"
#include "base/printable.h"

namespace kautopsy::report {

// The one way by which text reaches the terminal, so that all of it is escaped.
class Lines {
 public:
  // Without a stream, it only collects text().
  explicit Lines(std::FILE* stream) : stream_(stream) {}
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines() { flush(); }

  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    pending_ += printable(fmt::format(format, std::forward<Arguments>(arguments)...));
    pending_.erase(pending_.find_last_not_of(' ') + 1);
    pending_ += '\n';
    if (pending_.size() > 64 * kibibyte) flush();
  }

  // Text that has line breaks of its own.
  void add_block(std::string_view indent, std::string_view text) {
    for (size_t start = 0; start < text.size();) {
      const size_t end = std::min(text.find('\n', start), text.size());
      add("{}{}", indent, text.substr(start, end - start));
      start = end + 1;
    }
  }

  // In one piece, so that the reports of several ranks do not mix. A closed stream is not our failure.
  void flush() {
    if (stream_ == nullptr) return;
    static_cast<void>(std::fwrite(pending_.data(), 1, pending_.size(), stream_));
    static_cast<void>(std::fflush(stream_));
    pending_.clear();
  }

  const std::string& text() const { return pending_; }

 private:
  std::FILE* stream_;
  std::string pending_;
};

}  // namespace kautopsy::report
