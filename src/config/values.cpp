#include "config/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "config/selection.h"

namespace kautopsy {
namespace {

constexpr size_t max_ranges = 4096;
constexpr size_t max_patterns = 1024;
// Linux passes no longer variable to a program than 128K.
constexpr size_t max_list_size = 120 * kibibyte;

using Units = std::initializer_list<std::pair<std::string_view, double>>;

std::optional<double> parse_quantity(std::string_view text, Units units) {
  const std::string clean = normalized(text);
  double number = 0;
  const auto [end, error] = std::from_chars(clean.data(), clean.data() + clean.size(), number);
  if (error != std::errc{} || !std::isfinite(number)) return std::nullopt;
  const std::string unit = normalized(end);
  for (const auto& [name, scale] : units) {
    if (unit == name) return number * scale;
  }
  return std::nullopt;
}

std::optional<uint64_t> whole_number(std::string_view text) {
  std::string clean = normalized(text);
  // As scripts write them. 1.000 could be a thousand, so it stays an error.
  if (clean.ends_with(".0")) clean.resize(clean.size() - 2);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(clean.data(), clean.data() + clean.size(), number);
  if (error != std::errc{}) return std::nullopt;
  if (end == clean.data() + clean.size()) return number;
  const auto value = clean.find('e') != std::string::npos ? parse_quantity(clean, {{"", 1}}) : std::nullopt;
  if (!value || *value > 1e15 || *value != std::floor(*value)) return std::nullopt;
  return static_cast<uint64_t>(*value);
}

NumberRange parse_range(std::string_view text) {
  const size_t dash = text.find('-');
  const auto first = whole_number(text.substr(0, dash));
  auto last = first;
  if (dash != std::string::npos)
    last = dash + 1 == text.size() ? UINT64_MAX : whole_number(text.substr(dash + 1));
  if (!first || !last) throw InputError("expected numbers or ranges, such as 5, 10-20 or 100-, or all");
  if (*first > *last) throw InputError(fmt::format("the range {} ends before it starts", text));
  return {*first, *last};
}

std::vector<std::string> json_strings(std::string_view text) {
  constexpr const char* expected = R"(expected a pattern, or a JSON list such as ["gemm*", "re:^add"])";
  JsonTree list;
  try {
    list = parse_json(std::string(text), "");
  } catch (const InputError&) {
    throw InputError(expected);
  }
  std::vector<std::string> strings;
  for (const JsonValue item : list.root()) {
    if (!item.is(JsonValue::Kind::text)) throw InputError(expected);
    strings.emplace_back(item.text());
  }
  return strings;
}

void add_ranges(std::string& text, std::string_view flag, const std::vector<NumberRange>& ranges) {
  for (const NumberRange& range : ranges)
    text += (&range == ranges.data() ? fmt::format(" {} ", flag) : ",") + range_text(range);
}

}  // namespace

bool parse_switch(std::string_view text) {
  const std::string word = normalized(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  throw InputError("expected on or off, or 1 or 0");
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  const auto ms =
      parse_quantity(text, {{"", 1e3}, {"s", 1e3}, {"ms", 1}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}});
  if (!ms || *ms < 1 || *ms > 1e12)
    throw InputError("expected a positive time, such as 10, 0.5, 200ms or 2min");
  return std::chrono::milliseconds(std::llround(*ms));
}

uint64_t parse_size(std::string_view text, uint64_t least_mebibytes) {
  constexpr double k = kibibyte;
  constexpr double m = mebibyte;
  constexpr double g = gibibyte;
  const auto bytes = parse_quantity(text, {{"", 1},
                                           {"b", 1},
                                           {"k", k},
                                           {"kb", k},
                                           {"kib", k},
                                           {"m", m},
                                           {"mb", m},
                                           {"mib", m},
                                           {"g", g},
                                           {"gb", g},
                                           {"gib", g},
                                           {"t", g * k},
                                           {"tb", g * k},
                                           {"tib", g * k}});
  if (!bytes || *bytes < 0 || *bytes > 1e18) throw InputError("expected a size, such as 64M or 2G");
  const auto size = static_cast<uint64_t>(*bytes);
  if (size < least_mebibytes * mebibyte)
    throw InputError(fmt::format("expected at least {}M", least_mebibytes));
  return size;
}

uint64_t parse_count(std::string_view text) {
  const uint64_t count = whole_number(text).value_or(0);
  if (count == 0) throw InputError("expected a whole number from 1");
  return count;
}

std::set<uint64_t> parse_launches(std::string_view text) {
  std::set<uint64_t> launches;
  for (const std::string& item : comma_separated(text)) {
    const auto launch = whole_number(item);
    if (!launch) throw InputError("expected launch numbers, such as 0 or 7,12");
    launches.insert(*launch);
  }
  return launches;
}

std::vector<NumberRange> parse_ranges(std::string_view text) {
  std::vector<NumberRange> ranges;
  bool has_all = false;
  for (const std::string& item : comma_separated(text)) {
    has_all = has_all || item == "all";
    if (item != "all") ranges.push_back(parse_range(item));
    if (ranges.size() > max_ranges || text.size() > max_list_size)
      throw InputError(fmt::format("expected at most {} numbers or ranges, in {}", max_ranges,
                                   size_option_text(max_list_size)));
  }
  if (has_all) ranges.clear();
  return ranges;
}

std::vector<std::string> parse_patterns(std::string_view text) {
  if (text.empty()) return {};
  // No glob starts like this.
  const size_t after_bracket = text.starts_with('[') ? text.find_first_not_of(' ', 1) : std::string::npos;
  const bool is_list = text == "[]" || (after_bracket != std::string::npos && text[after_bracket] == '"');
  std::vector<std::string> patterns = is_list ? json_strings(text) : std::vector{std::string(text)};
  if (is_list && (patterns.size() > max_patterns || text.size() > max_list_size))
    throw InputError(
        fmt::format("expected at most {} patterns, in {}", max_patterns, size_option_text(max_list_size)));
  for (const std::string& pattern : patterns) const Pattern checked(pattern);
  return patterns;
}

std::string patterns_text(const std::vector<std::string>& patterns) {
  if (patterns.size() == 1 && !patterns[0].empty() && !patterns[0].starts_with('[')) return patterns[0];
  return json_list(patterns);
}

std::string range_text(const NumberRange& range) {
  if (range.first == range.last) return std::to_string(range.first);
  return fmt::format("{}-{}", range.first, range.last == UINT64_MAX ? "" : std::to_string(range.last));
}

std::string size_option_text(uint64_t bytes) {
  for (const auto& [unit, letter] : {std::pair(gibibyte, 'G'), {mebibyte, 'M'}, {kibibyte, 'K'}}) {
    if (bytes != 0 && bytes % unit == 0) return fmt::format("{}{}", bytes / unit, letter);
  }
  return std::to_string(bytes);
}

std::string flags_text(const Selection& selection) {
  std::string text;
  for (const std::string& pattern : selection.only) text += fmt::format(" --only '{}'", pattern);
  for (const std::string& pattern : selection.exclude) text += fmt::format(" --exclude '{}'", pattern);
  add_ranges(text, "--launches", selection.launches);
  add_ranges(text, "--steps", selection.steps);
  add_ranges(text, "--ranks", selection.ranks);
  if (selection.every != 1) text += fmt::format(" --every {}", selection.every);
  if (selection.inputs != selection.outputs)
    text += selection.inputs ? " --sides inputs" : " --sides outputs";
  return text.erase(0, 1);
}

std::string flags_text(const Watch& watch) {
  std::string text;
  if (watch.nonfinite) text += " --nonfinite";
  if (watch.stats) text += " --stats";
  if (watch.tensors) text += " --tensors";
  if (watch.tools != 0) text += " --tool " + tools_text(watch.tools);
  if (const std::string chosen = flags_text(watch.selection); !chosen.empty()) text += " " + chosen;
  if (watch.max_findings) text += fmt::format(" --max-findings {}", *watch.max_findings);
  if (watch.disk_budget != Watch().disk_budget)
    text += " --disk-budget " + size_option_text(watch.disk_budget);
  if (!watch.fault_dumps) text += " --fault-dumps off";
  if (watch.verbose) text += " --verbose";
  return text.erase(0, 1);
}

}  // namespace kautopsy
