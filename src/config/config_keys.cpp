#include "config/config_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "config/selection.h"
#include "config/values.h"

namespace kautopsy {
namespace {

constexpr size_t max_keys = 256;

}  // namespace

std::string plain_key(std::string_view key) {
  std::string plain = lower_case(key);
  std::erase_if(plain, [](char c) { return c == '-' || c == '_' || c == ' '; });
  return plain;
}

bool is_key(JsonValue member, std::string_view name) { return plain_key(member.key()) == plain_key(name); }

std::string literal_pattern(std::string_view name) {
  std::string glob;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') glob += '\\';
    glob += c;
  }
  return glob;
}

std::optional<std::string> likely_meant(std::string_view word, std::span<const std::string> known) {
  const auto distance = [word](const std::string& one) {
    return edit_distance(plain_key(word), plain_key(one));
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::max<size_t>(2, word.size() / 3))
    return std::nullopt;
  return *nearest;
}

std::vector<JsonValue> KeyReader::members(JsonValue object) const {
  if (!object.is(JsonValue::Kind::object)) fail(object, "expected an object: { \"key\": value, ... }");
  std::vector<JsonValue> members;
  std::set<std::string> keys;
  for (const JsonValue member : object) {
    // Strict JSON has no other way to hold a comment.
    const std::string key = plain_key(member.key());
    if (key.starts_with("//") || key.starts_with('#') || key == "comment" || key == "$schema") continue;
    if (!keys.insert(key).second) fail(member, "this key comes twice");
    if (keys.size() > max_keys) fail(object, fmt::format("expected at most {} keys", max_keys));
    if (!member.is(JsonValue::Kind::null)) members.push_back(member);
  }
  return members;
}

std::string KeyReader::scalar(JsonValue member) const {
  if (!member.is_scalar()) fail(member, "expected one value");
  return std::string(member.text());
}

std::vector<std::string> KeyReader::items(JsonValue member) const {
  if (member.is(JsonValue::Kind::object)) fail(member, "expected a value or a list");
  if (member.is_scalar())
    return member.text().empty() ? std::vector<std::string>() : std::vector{scalar(member)};
  std::vector<std::string> items;
  for (const JsonValue item : member) {
    if (!item.is_scalar()) fail(member, "expected a list of strings or numbers");
    items.emplace_back(item.text());
  }
  return items;
}

bool KeyReader::truth(JsonValue member) const {
  const std::string text = scalar(member);
  try {
    return parse_switch(text);
  } catch (const InputError&) {
    fail(member, "expected true or false");
  }
}

void KeyReader::set(JsonValue member, std::string_view option, const std::string& value) {
  const Option* known = find_option(option);
  Config trial;
  known->apply(trial, value, place(member));
  result.values[known] = value;
}

void KeyReader::set(JsonValue member, const Option& option) {
  if (option.syntax == Option::Syntax::single) {
    // As with an empty variable.
    if (!scalar(member).empty()) set(member, option.name, scalar(member));
  } else if (const std::vector<std::string> list = items(member); option.syntax == Option::Syntax::patterns) {
    set(member, option.name, patterns_text(list));
  } else if (!list.empty() || option.is_live) {
    set(member, option.name, list.empty() ? "all" : fmt::to_string(fmt::join(list, ",")));
  }
}

void KeyReader::set_output(JsonValue member) {
  result.output = scalar(member);
  if (result.output.find('\0') != std::string::npos) fail(member, "a path cannot hold a zero byte");
  // No shell has been here to do it.
  if (const auto home = environment_variable("HOME"); home && result.output.starts_with("~/"))
    result.output.replace(0, 1, *home);
}

void KeyReader::cannot_honour(JsonValue member, std::string_view reason) {
  result.unhonoured.push_back(fmt::format("{} is not honoured: {}", place(member), reason));
}

void KeyReader::unknown(JsonValue member, std::span<const std::string> known_keys) {
  const auto meant = likely_meant(member.key(), known_keys);
  cannot_honour(member, meant ? fmt::format("there is no such key; did you mean \"{}\"?", *meant)
                              : "there is no such key");
}

void KeyReader::fail(JsonValue member, std::string_view problem) const {
  throw InputError(fmt::format("{}: {}", place(member), problem));
}

std::string KeyReader::place(JsonValue member) const {
  const std::string where = fmt::format("{}:{}", path_, member.line());
  return member.key().empty() ? where : fmt::format("{}: \"{}\"", where, shortened(member.key()));
}

}  // namespace kautopsy
