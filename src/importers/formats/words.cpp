#include "importers/formats/words.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "config/values.h"
#include "importers/formats/bounds.h"

namespace kautopsy::importers {
namespace {

template <class Number>
std::optional<Number> all_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string plain_word(std::string_view text) {
  std::string word = lower_case(text);
  std::erase_if(word, [](unsigned char c) { return std::isalnum(c) == 0; });
  return word;
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string without_number_styles(std::string_view cell) {
  // No-break spaces in UTF-8 and Latin-1, and the Swiss apostrophes.
  constexpr auto group_marks =
      std::to_array<std::string_view>({"\u00a0", "\u202f", "\xa0", " ", "\u2019", "'"});
  constexpr std::string_view minus_sign = "\u2212";
  std::string number(cell);
  for (const std::string_view mark : group_marks) {
    for (size_t at = 0; (at = number.find(mark, at)) != std::string::npos;) {
      const std::string_view rest = std::string_view(number).substr(at + mark.size());
      if (std::min(rest.find_first_not_of("0123456789"), rest.size()) != 3) break;
      number.erase(at, mark.size());
    }
  }
  if (number.starts_with(minus_sign)) number.replace(0, minus_sign.size(), "-");
  if (number.starts_with('(') && number.ends_with(')')) return "-" + number.substr(1, number.size() - 2);
  return number;
}

std::optional<uint64_t> whole_number(std::string_view text) { return all_as<uint64_t>(text); }

std::optional<int64_t> signed_number(std::string_view text) { return all_as<int64_t>(text); }

std::optional<double> real_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (const auto number = all_as<double>(text)) return number;
  const std::string word = lower_case(text);
  if (word == "true") return 1;
  return word == "false" ? std::optional(0.0) : std::nullopt;
}

uint64_t element_count(std::span<const uint64_t> shape) {
  // Leaves room to count the bits of the widest type.
  constexpr uint64_t most = uint64_t{1} << 56;
  if (shape.size() > max_axes)
    throw InputError(fmt::format("its shape has {} axes, and the limit is {}", shape.size(), max_axes));
  uint64_t count = 1;
  for (const uint64_t length : shape) {
    if (__builtin_mul_overflow(count, std::max<uint64_t>(length, 1), &count) || count > most)
      throw InputError(fmt::format("its shape {} is impossibly large", shape_text(shape)));
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

std::string shape_text(std::span<const uint64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace kautopsy::importers
