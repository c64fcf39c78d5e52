// Numbers and names as the text of dumps has them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace kautopsy::importers {

// Only its letters and digits, in lower case: "Max Value" and "max_value" are the same.
std::string plain_word(std::string_view text);
std::vector<std::string_view> split_at(std::string_view text, char separator);

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Undoes what a spreadsheet does to a number, but for its commas and points: "(1 234,5)" is "-1234,5".
std::string without_number_styles(std::string_view cell);

// Nothing but decimal digits.
std::optional<uint64_t> whole_number(std::string_view text);
std::optional<int64_t> signed_number(std::string_view text);
// Also NaN, Infinity, True and False, in any case.
std::optional<double> real_number(std::string_view text);

// Throws InputError if there are too many axes or elements.
uint64_t element_count(std::span<const uint64_t> shape);
std::string shape_text(std::span<const uint64_t> shape);

}  // namespace kautopsy::importers
