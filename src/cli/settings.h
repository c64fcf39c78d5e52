#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/config.h"

namespace kautopsy::cli {

using Environment = std::map<std::string, std::string>;

const Option& option_named(std::string_view name);

// The recording options that were given as flags. They reach the program as environment variables.
class Settings {
 public:
  // Throws InputError if the value is not one that the option takes.
  void set(const Option& option, const std::string& value);
  bool has(const Option& option) const { return values_.contains(&option); }
  const std::map<const Option*, std::string>& values() const { return values_; }

  // Takes from the config file what neither a flag nor a variable gives. The program then needs no file,
  // which may be a pipe, or may change.
  void absorb_config_file();

  // With all tools, unless some are named.
  void turn_checks_on();

  // With the variables that are already set, which the flags override.
  Config effective() const;
  Environment as_variables() const;
  std::vector<std::string> as_flags() const;

  std::string output;
  std::string config_path;  // if it is empty, KAUTOPSY_CONFIG counts

 private:
  std::map<const Option*, std::string> values_;
  std::vector<std::string> unhonoured_;
};

// Tells the user of the settings that will have no effect.
void say_notices(const Config& config);

// For a program of our own, which the user's variables must not change.
void forget_inherited_settings();

}  // namespace kautopsy::cli
