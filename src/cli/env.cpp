#include "cli/adapters.h"
#include "cli/places.h"
#include "cli/verbs.h"
#include "core/error.h"
#include "report/lines.h"
#include "report/phrases.h"

namespace kautopsy::cli {

int env(const Settings& settings) {
  const Destination destination = claim_destination(settings.effective().output, "env");
  if (!destination.run) throw InputError(destination.problems.front().reason);
  for (const Unchecked& problem : destination.problems)
    report::Lines(stderr).add("kautopsy: {}", problem.reason);
  report::Lines out(stdout);
  for (const auto& [name, value] : recording_environment(settings, destination.run->path())) {
    out.add("export {}={}", name, report::shell_word(value));
  }
  return 0;
}

}  // namespace kautopsy::cli
