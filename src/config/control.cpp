#include "config/control.h"

#include <fmt/core.h>

#include "base/error.h"
#include "config/config.h"
#include "config/values.h"

namespace kautopsy {
namespace {

void copy_modes(const Watch& from, Watch& to) {
  to.nonfinite = from.nonfinite;
  to.stats = from.stats;
  to.tensors = from.tensors;
  to.tools = from.tools;
}

}  // namespace

void SwitchState::apply(const ControlChange& change) {
  Config config{.watch = watch};
  if (change.turn == Turn::on && !has_mode(watch)) copy_modes(before_off, config.watch);
  Config resting{.watch = before_off};
  bool names_a_mode = false;
  for (const auto& [name, value] : change.assignments) {
    const Option* option = find_option(name);
    if (option == nullptr || !option->is_live)
      throw InputError(fmt::format("--{} cannot be changed in a running program", shortened(name)));
    option->apply(config, value, "--" + name);
    // A mode that is turned off by name does not come back with `on`.
    if (is_mode(name) && !turns_on(name, value)) option->parse(resting, value);
    names_a_mode = names_a_mode || is_mode(name);
  }
  watch = std::move(config.watch);
  before_off = std::move(resting.watch);
  if (change.turn == Turn::on && !has_mode(watch) && !names_a_mode)
    copy_modes({.nonfinite = true, .stats = true}, watch);
  if (change.turn == Turn::off && has_mode(watch)) {
    copy_modes(watch, before_off);
    copy_modes({}, watch);
  }
}

}  // namespace kautopsy
