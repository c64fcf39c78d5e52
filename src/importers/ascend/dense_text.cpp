#include "importers/ascend/dense_text.h"

#include <algorithm>
#include <utility>

namespace kautopsy::importers {

void DenseText::append(const LogLine& line) {
  for (const char letter : line.text) {
    if (letter == ' ' || letter == '\t' || letter == '\0') {
      next_gap_ = std::max(next_gap_, Gap::space);
      continue;
    }
    letters_ += letter;
    gaps_.push_back(std::exchange(next_gap_, Gap::none));
  }
  lines_.resize(letters_.size(), line.number);
  if (!line.is_wrapped) next_gap_ = Gap::line;
}

void DenseText::drop_first(size_t count) {
  letters_.erase(0, count);
  gaps_.erase(gaps_.begin(), gaps_.begin() + static_cast<ptrdiff_t>(count));
  lines_.erase(lines_.begin(), lines_.begin() + static_cast<ptrdiff_t>(count));
}

std::string DenseText::spaced(std::string_view part) const {
  std::string text;
  for (size_t index = 0; index < part.size(); ++index) {
    if (index > 0 && gaps_[place_of(part) + index] != Gap::none) text += ' ';
    text += part[index];
  }
  return text;
}

std::string_view DenseText::before_gap(std::string_view part, Gap least) const {
  size_t size = 1;
  while (size < part.size() && gaps_[place_of(part) + size] < least) ++size;
  return part.substr(0, size);
}

std::string_view DenseText::first_word(std::string_view part) const { return before_gap(part, Gap::space); }

std::string_view DenseText::first_line(std::string_view part) const { return before_gap(part, Gap::line); }

}  // namespace kautopsy::importers
