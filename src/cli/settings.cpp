#include "cli/settings.h"

#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "config/config_file.h"
#include "config/values.h"
#include "report/text/lines.h"

namespace kautopsy::cli {
namespace {

std::string joined(const Option& option, const std::string& kept, const std::string& value) {
  if (option.value_name.empty()) return parse_switch(value) ? "1" : "0";
  if (option.syntax == Option::Syntax::patterns) {
    std::vector<std::string> patterns = parse_patterns(kept);
    for (std::string& pattern : parse_patterns(value)) patterns.push_back(std::move(pattern));
    return patterns_text(patterns);
  }
  return option.syntax == Option::Syntax::numbers && !kept.empty() ? kept + "," + value : value;
}

}  // namespace

const Option& option_named(std::string_view name) { return *find_option(name); }

void Settings::set(const Option& option, const std::string& value) {
  Config trial;
  option.apply(trial, value, "--" + std::string(option.name));
  std::string& kept = values_[&option];
  kept = joined(option, kept, value);
  option.apply(trial, kept, "--" + std::string(option.name));
}

void Settings::absorb_config_file() {
  if (config_path.empty()) config_path = environment_variable(config_variable).value_or("");
  if (config_path.empty()) return;
  ConfigFile file = read_config_file(config_path);
  if (output.empty()) output = file.output;
  for (const auto& [option, value] : file.values) {
    if (!environment_variable(option->variable)) values_.emplace(option, value);
  }
  unhonoured_ = std::move(file.unhonoured);
}

void Settings::turn_checks_on() {
  const Option& tool = option_named("tool");
  if (effective().watch.tools != 0) return;
  if (has(tool)) throw InputError("checking needs a tool; --paused starts with the checks off");
  set(tool, tools_text(all_tools));
}

Config Settings::effective() const {
  Config config{.output = output, .unhonoured = unhonoured_};
  for (const Option& option : options()) {
    const auto value = has(option) ? values_.at(&option) : environment_variable(option.variable);
    if (value) option.apply(config, *value, option.variable);
  }
  return config;
}

Environment Settings::as_variables() const {
  Environment variables;
  for (const auto& [option, value] : values_) variables[option->variable] = value;
  // The program may change its folder before it reads a file.
  for (const Option& option : options()) {
    const auto path = has(option) ? values_.at(&option) : environment_variable(option.variable);
    if (option.syntax == Option::Syntax::path && path)
      variables[option.variable] = std::filesystem::absolute(*path);
  }
  if (!config_path.empty()) variables[config_variable] = "";
  return variables;
}

std::vector<std::string> Settings::as_flags() const {
  std::vector<std::string> flags;
  for (const auto& [option, value] : values_) {
    const std::string name(option->name);
    if (option->value_name.empty()) {
      flags.push_back((parse_switch(value) ? "--" : "--no-") + name);
    } else {
      flags.insert(flags.end(), {"--" + name, value});
    }
  }
  return flags;
}

void say_notices(const Config& config) {
  report::Lines out(stderr);
  for (const std::string& sentence : config.unhonoured) out.add("kautopsy: {}", sentence);
  if (const auto notice = idle_selection_notice(config.watch)) out.add("kautopsy: {}", *notice);
}

void forget_inherited_settings() {
  unsetenv(config_variable);
  for (const Option& option : options()) unsetenv(option.variable);
}

}  // namespace kautopsy::cli
