// Text without its white space, in which a message is found wherever its lines were broken.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "importers/ascend/log_lines.h"

namespace kautopsy::importers {

// Each `part` is a view of letters().
class DenseText {
 public:
  void append(const LogLine& line);
  void drop_first(size_t count);

  std::string_view letters() const { return letters_; }
  uint64_t line_of(std::string_view part) const { return lines_.at(place_of(part)); }
  // With one space where it had any.
  std::string spaced(std::string_view part) const;
  // For a value that nothing closes, and that may have run on into other text.
  std::string_view first_word(std::string_view part) const;
  std::string_view first_line(std::string_view part) const;

 private:
  enum class Gap : uint8_t { none, space, line };

  size_t place_of(std::string_view part) const { return part.data() - letters_.data(); }
  std::string_view before_gap(std::string_view part, Gap least) const;

  std::string letters_;
  std::vector<Gap> gaps_;  // before each letter
  std::vector<uint64_t> lines_;
  Gap next_gap_ = Gap::none;
};

}  // namespace kautopsy::importers
