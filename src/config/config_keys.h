// What the readers of the kinds of config file share.
#pragma once

#include <span>

#include "base/json.h"
#include "config/config_file.h"

namespace kautopsy {

// Lower case, with no dashes, underscores or spaces: maxFindings is max-findings.
std::string plain_key(std::string_view key);
bool is_key(JsonValue member, std::string_view name);

// A glob that matches only this name.
std::string literal_pattern(std::string_view name);

class KeyReader {
 public:
  explicit KeyReader(std::string path) : path_(std::move(path)) {}

  // Those that are not null. A key that comes twice is an error.
  std::vector<JsonValue> members(JsonValue object) const;
  std::string scalar(JsonValue member) const;
  // A lone value counts as a list of one.
  std::vector<std::string> items(JsonValue member) const;
  bool truth(JsonValue member) const;

  void set(JsonValue member, std::string_view option, const std::string& value);
  // From the member's own value.
  void set(JsonValue member, const Option& option);
  void set_output(JsonValue member);

  void cannot_honour(JsonValue member, std::string_view reason);
  void unknown(JsonValue member, std::span<const std::string> known_keys);
  [[noreturn]] void fail(JsonValue member, std::string_view problem) const;

  ConfigFile result;

 private:
  std::string place(JsonValue member) const;

  std::string path_;
};

// The one of `known` that `word` is a misspelling of, or nothing.
std::optional<std::string> likely_meant(std::string_view word, std::span<const std::string> known);

// msprobe's keys at the top of a file.
std::vector<std::string> msprobe_keys();
// `has_own_mode` says that the file also has our own key for a mode, so that no task is assumed.
void read_msprobe_keys(KeyReader& reader, std::span<const JsonValue> members, bool has_own_mode);

// The object "dump" of acl.json.
void read_acl_dump(KeyReader& reader, JsonValue dump);

}  // namespace kautopsy
