// Findings that the user knows of. docs/reference/check.md has the file's format.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kautopsy {

// Stored in runs: append only. An empty pattern matches anything.
struct Suppression {
  uint32_t own_line = 0;  // in the file of suppressions
  std::string kind;
  std::string kernel;
  std::string file;
  uint32_t line = 0;

  bool operator==(const Suppression&) const = default;
};

struct Suppressions {
  std::vector<Suppression> rules;
};

// Throws an InputError that names the line and what is wrong with it.
Suppressions parse_suppressions(std::string_view text);
Suppressions read_suppressions(const std::string& path);

struct FileLine {
  std::string file;
  uint32_t line = 0;
};

// The first rule that matches, or null. Throws InputError for a bad pattern, which only a damaged run has.
const Suppression* find_suppression(const Suppressions& suppressions, std::string_view kind,
                                    const std::string& kernel, std::span<const FileLine> places);

// As the file would have it.
std::string suppression_text(const Suppression& rule);

}  // namespace kautopsy
