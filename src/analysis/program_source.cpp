#include "analysis/program_source.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"

namespace kautopsy::analysis {

TextLines split_lines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  TextLines lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
  }
  return lines;
}

std::string_view without_margins(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

const std::vector<std::string>& ProgramSource::texts() const {
  constexpr uint64_t max_size = 16 * mebibyte;
  if (texts_) return *texts_;
  std::vector<std::string>& texts = texts_.emplace();
  try {
    for (const Unit& unit : program_.units) {
      if (unit.form != CodeFormat::source) continue;
      texts.push_back(blobs_.read(unit.blob, max_size));
      for (const Header& header : unit.headers) texts.push_back(blobs_.read(header.blob, max_size));
    }
  } catch (const InputError&) {
    texts.clear();
  }
  return texts;
}

const TypeAliases& ProgramSource::aliases() const {
  if (aliases_) return *aliases_;
  TypeAliases& aliases = aliases_.emplace();
  for (const std::string& text : texts()) aliases.add_source(text);
  for (const Unit& unit : program_.units) aliases.add_options(unit.options);
  return aliases;
}

std::optional<ProgramSource::Line> ProgramSource::find_line(uint32_t number, std::string_view text) const {
  // Of a long line, a finding quotes a part between dots.
  const size_t size = text.size();
  if (text.starts_with("...")) text.remove_prefix(3);
  if (text.ends_with("...")) text.remove_suffix(3);
  const auto is_quoted = [&](std::string_view line) {
    return text.size() == size ? without_margins(line) == text : line.find(text) != std::string_view::npos;
  };
  std::vector<Line> at_its_number;
  std::vector<Line> elsewhere;
  for (const std::string& source : texts()) {
    const TextLines lines = split_lines(source);
    for (size_t index = 0; index < lines.size() && !text.empty(); ++index) {
      std::vector<Line>& found = index + 1 == number ? at_its_number : elsewhere;
      if (found.size() < 2 && is_quoted(lines[index])) found.push_back({source, lines, index});
    }
  }
  const std::vector<Line>& found = at_its_number.empty() ? elsewhere : at_its_number;
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

}  // namespace kautopsy::analysis
