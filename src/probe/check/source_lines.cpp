#include "probe/check/source_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "probe/programs.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_line_text = 200;

std::string_view unindented(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

// Takes a line from the front, with any of the three kinds of ending.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
  return line;
}

// Follows `#line 12 "name"` and `# 12 "name"`. Returns whether the line is one of those.
bool follow_directive(std::string_view line, std::string_view& file, uint32_t& next_number) {
  line = unindented(line);
  if (!line.starts_with('#')) return false;
  line = unindented(line.substr(1));
  if (line.starts_with("line")) line = unindented(line.substr(4));
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), next_number);
  if (error != std::errc{}) return false;
  line = unindented(line.substr(end - line.data()));
  if (line.starts_with('"')) file = line.substr(1, line.find('"', 1) - 1);
  return true;
}

void find_lines(std::string_view text, std::string_view file, const SourcePlace& place,
                std::vector<std::string_view>& found) {
  for (uint32_t number = 1; !text.empty();) {
    const std::string_view line = take_line(text);
    if (follow_directive(line, file, number)) continue;
    if (number == place.line && file == place.file) found.push_back(line);
    ++number;
  }
}

// Of a long line, as generators write them, the part around the column.
std::string shown_part(std::string_view line, uint32_t column) {
  const size_t start = line.size() > max_line_text && column > max_line_text / 2
                           ? std::min(column - (max_line_text / 2), line.size())
                           : 0;
  line = unindented(line.substr(start));
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  return fmt::format("{}{}{}", start != 0 ? "..." : "", line.substr(0, max_line_text),
                     line.size() > max_line_text ? "..." : "");
}

}  // namespace

SourceLine source_line(const Defined<Program>& program, const SourcePlace& place) {
  SourceLine line{place.file, place.line, place.column, place.function, {}};
  if (line.file.empty())
    line.file = program.units.size() > 1 ? fmt::format("<source {}>", place.unit + 1) : "<source>";
  if (place.unit >= program.units.size()) return line;
  const ProgramSources sources{{}, program.blobs};
  const Unit& unit = program.units[place.unit];
  std::vector<std::string_view> found;
  find_lines(sources.contents(unit.blob), "", place, found);
  for (const Header& header : unit.headers)
    find_lines(sources.contents(header.blob), header.path, place, found);
  // Directives can give two lines one number, and no text is better than the wrong one.
  if (found.size() == 1) line.text = shown_part(found.front(), place.column);
  return line;
}

}  // namespace kautopsy::probe
