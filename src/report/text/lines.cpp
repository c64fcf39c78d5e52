#include "report/text/lines.h"

#include <unistd.h>

#include <array>

#include "base/environment.h"

namespace kautopsy::report {

Lines::Lines(std::FILE* stream)
    : stream_(stream),
      has_colours_(stream != nullptr && isatty(fileno(stream)) == 1 && !environment_variable("NO_COLOR") &&
                   environment_variable("TERM").value_or("dumb") != "dumb") {}

void Lines::add_styled(std::initializer_list<std::pair<Style, std::string_view>> parts) {
  constexpr std::array codes{"", "1", "1;31", "1;33", "1;36", "1;32", "36"};
  for (const auto& [style, text] : parts) {
    const bool is_plain = !has_colours_ || style == Style::plain || text.empty();
    pending_ += is_plain
                    ? printable(text)
                    : fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(style)), printable(text));
  }
  pending_.erase(pending_.find_last_not_of(' ') + 1);
  pending_ += '\n';
  if (pending_.size() > 64 * kibibyte) flush();
}

void Lines::add_block(std::string_view indent, std::string_view text) {
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    add("{}{}", indent, text.substr(start, end - start));
    start = end + 1;
  }
}

void Lines::flush() {
  if (stream_ == nullptr) return;
  static_cast<void>(std::fwrite(pending_.data(), 1, pending_.size(), stream_));
  static_cast<void>(std::fflush(stream_));
  pending_.clear();
}

}  // namespace kautopsy::report
