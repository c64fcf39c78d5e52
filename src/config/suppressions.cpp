#include "config/suppressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text_file.h"
#include "config/config_keys.h"
#include "config/selection.h"
#include "config/values.h"
#include "model/kinds.h"

namespace kautopsy {
namespace {

constexpr std::string_view blanks = " \t";

// Takes one word from the front. Quotes keep blanks in it.
std::string take_word(std::string_view& rest, std::string_view stops) {
  std::string word;
  if (rest.starts_with('"') || rest.starts_with('\'')) {
    const size_t close = rest.find(rest.front(), 1);
    if (close == std::string_view::npos) throw InputError("a quote is not closed");
    word = rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (rest.starts_with(',') || rest.starts_with(';')) rest.remove_prefix(1);
  } else {
    word = rest.substr(0, rest.find_first_of(stops));
    rest.remove_prefix(word.size());
    if (word.ends_with(',') || word.ends_with(';')) word.pop_back();
  }
  rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
  return word;
}

// From the equals sign on. After a blank, a comment or the next field is not the value.
std::string take_value(std::string_view& rest) {
  const size_t start = std::min(rest.find_first_not_of(blanks, 1), rest.size());
  rest.remove_prefix(start);
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t\"'"));
  if (start > 1 && (word.starts_with('#') || word.find('=') != std::string_view::npos)) return "";
  return take_word(rest, blanks);
}

// Such a character cannot be seen, or is a word processor's form of a quote or a dash.
void refuse_lookalikes(std::string_view line) {
  constexpr auto lookalikes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"\u00a0", "a no-break space"},
                                                                    {"\u200b", "a zero-width space"},
                                                                    {"\ufeff", "a byte order mark"},
                                                                    {"\u2013", "a typographic dash"},
                                                                    {"\u2018", "a typographic quote"},
                                                                    {"\u201c", "a typographic quote"}});
  for (const auto& [bytes, name] : lookalikes) {
    if (line.substr(0, line.find(" #")).find(bytes) != std::string_view::npos)
      throw InputError(fmt::format("it has {}; use plain spaces, dashes and quotes", name));
  }
}

std::string kind_pattern(const std::string& word) {
  std::string pattern = word.starts_with("re:") ? word : lower_case(word);
  if (!word.starts_with("re:")) std::ranges::replace(pattern, '_', '-');
  const std::vector<std::string> kinds = suppressible_kinds();
  const Pattern wanted(pattern);
  if (std::ranges::any_of(kinds, [&](const std::string& kind) { return wanted.matches(kind); }))
    return pattern;
  if (const auto meant = likely_meant(pattern, kinds))
    throw InputError(fmt::format("there is no kind \"{}\"; did you mean {}?", shortened(word), *meant));
  throw InputError(fmt::format("\"{}\" is no kind that can be suppressed; those are {}", shortened(word),
                               fmt::join(kinds, ", ")));
}

uint32_t line_number(const std::string& text) {
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != std::string::npos ||
      std::stoul(text) == 0)
    throw InputError(fmt::format("\"{}\" is no line number", shortened(text)));
  return static_cast<uint32_t>(std::stoul(text));
}

// "blur.cl:12" names a line too, as reports print it.
void set_file(Suppression& rule, std::string pattern) {
  const size_t colon = pattern.find_last_not_of("0123456789");
  if (!pattern.starts_with("re:") && colon != std::string::npos && pattern[colon] == ':' &&
      colon + 1 < pattern.size()) {
    rule.line = line_number(pattern.substr(colon + 1));
    pattern.resize(colon);
  }
  rule.file = pattern.starts_with("./") ? pattern.substr(2) : pattern;
}

void set_field(Suppression& rule, const std::string& key, const std::string& value) {
  const auto require_first = [&](bool is_first) {
    if (!is_first) throw InputError(fmt::format("it gives the {} twice; use a line for each rule", key));
    if (value.empty()) throw InputError(fmt::format("{}= has no value", key));
  };
  if (key == "kind") {
    require_first(rule.kind.empty());
    rule.kind = kind_pattern(value);
  } else if (key == "kernel") {
    require_first(rule.kernel.empty());
    rule.kernel = value;
  } else if (key == "file") {
    require_first(rule.file.empty());
    set_file(rule, value);
  } else if (key == "line") {
    require_first(rule.line == 0);
    rule.line = line_number(value);
  } else {
    throw InputError(fmt::format("expected kernel=, file= or line=, but got \"{}\"", shortened(key)));
  }
}

Suppression parse_rule(std::string_view rest, uint32_t own_line) {
  refuse_lookalikes(rest);
  Suppression rule{.own_line = own_line};
  for (bool is_first = true; !rest.empty() && !rest.starts_with('#'); is_first = false) {
    const std::string word = take_word(rest, " \t=");
    if (rest.starts_with('=')) {
      set_field(rule, lower_case(word), take_value(rest));
    } else if (is_first) {
      set_field(rule, "kind", word);
    } else {
      throw InputError(fmt::format("expected kernel=, file= or line= before \"{}\"", shortened(word)));
    }
  }
  for (const std::string& pattern : {rule.kernel, rule.file}) {
    if (!pattern.empty()) static_cast<void>(Pattern(pattern));
  }
  return rule;
}

// The whole path, or its end from any slash on.
bool matches_path(const Pattern& pattern, const std::string& path) {
  for (size_t start = 0; !pattern.matches(path.substr(start)); ++start) {
    start = path.find('/', start);
    if (start == std::string::npos) return false;
  }
  return true;
}

bool matches_a_place(const Suppression& rule, std::span<const FileLine> places) {
  if (rule.file.empty() && rule.line == 0) return true;
  const Pattern file(rule.file.empty() ? "*" : rule.file);
  return std::ranges::any_of(places, [&](const FileLine& place) {
    return (rule.line == 0 || rule.line == place.line) && matches_path(file, place.file);
  });
}

}  // namespace

Suppressions parse_suppressions(std::string_view text) {
  Suppressions suppressions;
  for (uint32_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
    if (line.empty() || line.starts_with('#')) continue;
    try {
      suppressions.rules.push_back(parse_rule(line, number));
    } catch (const InputError& error) {
      throw InputError(fmt::format("line {}: {}", number, error.what()));
    }
  }
  return suppressions;
}

Suppressions read_suppressions(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored) && path != "/dev/null")
    throw InputError("each process reads it, so it must be a plain file");
  return parse_suppressions(read_text_file(path));
}

const Suppression* find_suppression(const Suppressions& suppressions, std::string_view kind,
                                    const std::string& kernel, std::span<const FileLine> places) {
  if (suppressions.rules.empty() || std::ranges::count(suppressible_kinds(), kind) == 0) return nullptr;
  for (const Suppression& rule : suppressions.rules) {
    if ((rule.kind.empty() || Pattern(rule.kind).matches(std::string(kind))) &&
        (rule.kernel.empty() || Pattern(rule.kernel).matches(kernel)) && matches_a_place(rule, places))
      return &rule;
  }
  return nullptr;
}

std::string suppression_text(const Suppression& rule) {
  const auto field = [](std::string_view key, const std::string& value) {
    const std::string_view quote = value.find_first_of(blanks) != std::string::npos ? "\"" : "";
    return value.empty() ? "" : fmt::format(" {0}={1}{2}{1}", key, quote, value);
  };
  return (rule.kind.empty() ? "*" : rule.kind) + field("kernel", rule.kernel) + field("file", rule.file) +
         field("line", rule.line != 0 ? std::to_string(rule.line) : "");
}

}  // namespace kautopsy
