#include "base/csv.h"

#include <fmt/core.h>

#include <optional>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace kautopsy {
namespace {

// No name in a dump has a line break, so a stray quote spoils one row only.
std::vector<std::string> cells_of(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (is_quoted && line.substr(at).starts_with("\"\"")) {
      cells.back() += line[at++];
    } else if (line[at] == '"') {
      is_quoted = !is_quoted;
    } else if (line[at] == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  for (std::string& cell : cells) {
    // These marks keep a spreadsheet from taking a cell for a number.
    const size_t mark = cell.starts_with('\'') || cell.starts_with('=') ? 1 : 0;
    cell = std::string(trimmed(std::string_view(cell).substr(mark)));
  }
  return cells;
}

void for_each_line(TextInput& input, const std::function<void(std::string_view, uint64_t, bool)>& visit) {
  std::string line;
  uint64_t number = 1;
  for (std::string_view piece = input.next(); !piece.empty(); piece = input.next()) {
    for (const char c : piece) {
      if (c != '\n') {
        line += c;
      } else {
        visit(line, number++, false);
        line.clear();
      }
      if (line.size() > mebibyte)
        throw InputError(fmt::format("line {} is longer than the limit of 1M", number));
    }
  }
  visit(line, number, true);
}

}  // namespace

void read_csv_rows(TextInput& input, const std::function<bool(const CsvRow&)>& is_table,
                   const std::function<void(const CsvRow&)>& visit) {
  std::optional<char> separator;
  for_each_line(input, [&](std::string_view line, uint64_t number, bool is_unfinished) {
    if (line.find_first_not_of(" \t,;|\"\x1a") == std::string_view::npos || line.starts_with('#')) return;
    for (const char candidate : {',', ';', '\t', '|'}) {
      if (separator && candidate != separator) continue;
      const CsvRow row{number, candidate, cells_of(line, candidate), is_unfinished};
      if (!separator && !is_table(row)) continue;
      separator = candidate;
      visit(row);
    }
  });
}

}  // namespace kautopsy
