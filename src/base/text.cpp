#include "base/text.h"

#include <algorithm>

namespace kautopsy {

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  constexpr std::string_view no_break_space = "\u00a0";
  for (size_t size = SIZE_MAX; size != text.size();) {
    size = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    text = text.substr(0, text.find_last_not_of(blanks) + 1);
    if (text.starts_with(no_break_space)) text.remove_prefix(no_break_space.size());
    if (text.ends_with(no_break_space)) text.remove_suffix(no_break_space.size());
  }
  return text;
}

std::string normalized(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return lower_case(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
}

std::vector<std::string> comma_separated(std::string_view text) {
  std::vector<std::string> items;
  for (size_t start = 0; start <= text.size();) {
    const size_t comma = std::min(text.find(',', start), text.size());
    items.push_back(normalized(text.substr(start, comma - start)));
    start = comma + 1;
  }
  return items;
}

std::string shortened(std::string_view text) {
  constexpr size_t most = 200;
  std::string result = text.size() <= most ? std::string(text) : std::string(text.substr(0, most)) + "...";
  // It would end an exception's message.
  std::ranges::replace(result, '\0', '?');
  return result;
}

}  // namespace kautopsy
