#include "config/config_file.h"

#include <algorithm>

#include "config/config_keys.h"

namespace kautopsy {

ConfigFile read_config_file(const std::string& path) {
  const JsonTree tree = read_json_file(path);
  KeyReader reader(path);
  const std::vector<std::string> theirs = msprobe_keys();
  std::vector<std::string> all_keys{"output", "dump"};
  for (const Option& option : options()) all_keys.emplace_back(option.name);
  all_keys.insert(all_keys.end(), theirs.begin(), theirs.end());

  std::vector<JsonValue> of_msprobe;
  std::vector<std::pair<JsonValue, const Option*>> own;
  bool has_own_mode = false;
  for (const JsonValue member : reader.members(tree.root())) {
    const std::string key = plain_key(member.key());
    const auto option =
        std::ranges::find(options(), key, [](const Option& one) { return plain_key(one.name); });
    // msprobe has a key of this name too.
    const bool is_their_level =
        key == "level" && !std::ranges::any_of(reader.items(member), [](const std::string& word) {
          return normalized(word) == "operator" || normalized(word) == "module";
        });
    if (option != options().end() && !is_their_level) {
      own.emplace_back(member, &*option);
      has_own_mode = has_own_mode || is_mode(option->name);
    } else if (key == "output") {
      reader.set_output(member);
    } else if (key == "dump") {
      read_acl_dump(reader, member);
      has_own_mode = true;
    } else if (std::ranges::find(theirs, key, plain_key) != theirs.end()) {
      of_msprobe.push_back(member);
    } else {
      reader.unknown(member, all_keys);
    }
  }
  // One file may have several kinds of key, and then ours win.
  read_msprobe_keys(reader, of_msprobe, has_own_mode);
  for (const auto& [member, option] : own) reader.set(member, *option);
  return std::move(reader.result);
}

std::vector<std::string> apply_config_file(Config& config, const std::string& path) {
  ConfigFile file = read_config_file(path);
  if (!file.output.empty()) config.output = file.output;
  for (const auto& [option, value] : file.values) option->parse(config, value);
  return std::move(file.unhonoured);
}

}  // namespace kautopsy
