// Our own regular expressions, in PCRE2's syntax. Case never matters.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace kautopsy::importers {

class Regex {
 public:
  // The whole match and then its groups, which point into the text. A group that took no part is empty.
  using Match = std::array<std::string_view, 12>;

  explicit Regex(std::string_view pattern);

  std::optional<Match> find(std::string_view text) const;
  // The first group of the first match, or an empty view.
  std::string_view group_in(std::string_view text) const { return find(text).value_or(Match{})[1]; }

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

// What follows `part`, which lies in `text`.
inline std::string_view text_after(std::string_view part, std::string_view text) {
  return {part.end(), text.end()};
}

}  // namespace kautopsy::importers
