// The values of options, from text and back. The parsers throw an InputError that says what was expected.
#pragma once

#include <chrono>
#include <set>
#include <string_view>

#include "base/text.h"
#include "config/watch.h"

namespace kautopsy {

bool parse_switch(std::string_view text);
std::chrono::milliseconds parse_duration(std::string_view text);
uint64_t parse_size(std::string_view text, uint64_t least_mebibytes);
uint64_t parse_count(std::string_view text);
std::set<uint64_t> parse_launches(std::string_view text);
// "all" is the empty list.
std::vector<NumberRange> parse_ranges(std::string_view text);
// One pattern, or a JSON list of them, since a pattern may hold any separator.
std::vector<std::string> parse_patterns(std::string_view text);

std::string patterns_text(const std::vector<std::string>& patterns);
std::string range_text(const NumberRange& range);
std::string size_option_text(uint64_t bytes);

// The flags that would give it, for people to read. Empty for the defaults.
std::string flags_text(const Selection& selection);
std::string flags_text(const Watch& watch);

}  // namespace kautopsy
