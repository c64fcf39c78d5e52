#include "cli/settings.h"

#include <algorithm>
#include <cstdlib>

#include "core/environment.h"

namespace kautopsy::cli {

const Option& option_named(std::string_view name) {
  return *std::ranges::find(options(), name, &Option::name);
}

void Settings::set(const Option& option, const std::string& value) {
  Config trial;
  option.apply(trial, value, "--" + std::string(option.name));
  std::string& kept = values_[&option];
  kept = option.is_list && !kept.empty() ? kept + "," + value : value;
}

Config Settings::effective() const {
  Config config{.output = output};
  for (const Option& option : options()) {
    const auto value = has(option) ? values_.at(&option) : environment_variable(option.variable);
    if (value) option.apply(config, *value, option.variable);
  }
  return config;
}

Environment Settings::as_variables() const {
  Environment variables;
  for (const auto& [option, value] : values_) variables[option->variable] = value;
  return variables;
}

std::vector<std::string> Settings::as_flags() const {
  std::vector<std::string> flags;
  for (const auto& [option, value] : values_) {
    flags.push_back("--" + std::string(option->name));
    if (!option->value_name.empty()) flags.push_back(value);
  }
  return flags;
}

void forget_inherited_settings() {
  for (const Option& option : options()) unsetenv(option.variable);
}

}  // namespace kautopsy::cli
