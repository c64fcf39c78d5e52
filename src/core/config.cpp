#include "core/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "core/environment.h"
#include "core/error.h"

namespace kautopsy {
namespace {

std::string normalized(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::string result(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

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

bool parse_switch(std::string_view text) {
  const std::string word = normalized(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  throw InputError("expected 1 or 0");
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
                                           {"gib", g}});
  if (!bytes || *bytes < 0 || *bytes > 1e18) throw InputError("expected a size, such as 64M or 2G");
  const auto size = static_cast<uint64_t>(*bytes);
  if (size < least_mebibytes * mebibyte)
    throw InputError(fmt::format("expected at least {}M", least_mebibytes));
  return size;
}

void parse_launches(Config& config, std::string_view text) {
  for (size_t start = 0; start <= text.size();) {
    const size_t comma = std::min(text.find(',', start), text.size());
    const std::string item = normalized(text.substr(start, comma - start));
    uint64_t launch = 0;
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), launch);
    if (error != std::errc{} || *end != '\0') throw InputError("expected launch numbers, such as 0 or 7,12");
    config.capture.insert(launch);
    start = comma + 1;
  }
}

constexpr auto table = std::to_array<Option>({
    {"timeout", "KAUTOPSY_TIMEOUT", "SECONDS", "Name a launch that runs longer, and end the program", false,
     [](Config& config, std::string_view value) { config.timeout = parse_duration(value); }},
    {"sync", "KAUTOPSY_SYNC", "", "Wait after each launch where that cannot deadlock, to leave one suspect",
     false, [](Config& config, std::string_view value) { config.sync = parse_switch(value); }},
    {"snapshot", "KAUTOPSY_SNAPSHOT", "",
     "Copy the inputs before each launch, so that a capture has the originals", false,
     [](Config& config, std::string_view value) { config.snapshot = parse_switch(value); }},
    {"capture", "KAUTOPSY_CAPTURE", "N[,N...]", "Capture these launches, with their inputs and outputs", true,
     parse_launches},
    {"wait-limit", "KAUTOPSY_WAIT_LIMIT", "SECONDS",
     "Longest that --sync and --capture wait for a launch (default 10)", false,
     [](Config& config, std::string_view value) { config.wait_limit = parse_duration(value); }},
    {"journal-limit", "KAUTOPSY_JOURNAL_LIMIT", "SIZE", "Size of each process's journal (default 32M)", false,
     [](Config& config, std::string_view value) { config.journal_limit = parse_size(value, 1); }},
    {"capture-limit", "KAUTOPSY_CAPTURE_LIMIT", "SIZE",
     "Most buffer contents to save for one launch (default 2G)", false,
     [](Config& config, std::string_view value) { config.capture_limit = parse_size(value, 0); }},
});

}  // namespace

void Option::apply(Config& config, std::string_view value, std::string_view spelled_as) const {
  try {
    parse(config, value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is \"{}\": {}", spelled_as, value, error.what()));
  }
}

std::span<const Option> options() { return table; }

Config config_from_environment() {
  Config config;
  config.output = environment_variable(output_variable).value_or("");
  for (const Option& option : table) {
    if (const auto value = environment_variable(option.variable))
      option.apply(config, *value, option.variable);
  }
  return config;
}

}  // namespace kautopsy
