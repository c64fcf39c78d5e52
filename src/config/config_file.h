// Settings from a JSON file: our own, with the flags' names as keys, msprobe's config.json or Ascend's
// acl.json.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.h"

namespace kautopsy {

struct ConfigFile {
  std::string output;
  std::map<const Option*, std::string> values;  // all valid
  std::vector<std::string> unhonoured;
};

ConfigFile read_config_file(const std::string& path);

// Sets what the file names, and leaves the rest; that may include `output` and `paused`. Returns a sentence
// for each key that cannot be honoured, to be shown through printable(). Throws an InputError that names the
// file and the line, and then `config` is unchanged.
std::vector<std::string> apply_config_file(Config& config, const std::string& path);

}  // namespace kautopsy
