#include "base/error.h"
#include "cli/adapters.h"
#include "cli/places.h"
#include "cli/verbs.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"

namespace kautopsy::cli {

int env(const Settings& settings) {
  Settings with_file = settings;
  with_file.absorb_config_file();
  const Config config = with_file.effective();
  require_optional_parts(config);
  const Destination destination = claim_destination(config.output, "env");
  if (!destination.run) throw InputError(destination.problems.front().reason);
  for (const Unchecked& problem : destination.problems)
    report::Lines(stderr).add("kautopsy: {}", problem.reason);
  say_notices(config);
  // The processes read the file themselves, and record the keys that have no effect. A pipe is spent by now.
  std::error_code ignored;
  const store::Path file = std::filesystem::canonical(with_file.config_path, ignored);
  const bool has_file = std::filesystem::is_regular_file(file, ignored);
  Settings exported = has_file ? settings : with_file;
  // It decides which driver they load, which is before they read the file.
  if (const Option& cuda = option_named("cuda"); with_file.has(cuda))
    exported.set(cuda, with_file.values().at(&cuda));
  Environment variables = recording_environment(exported, destination.run->path());
  if (has_file) variables[config_variable] = file;
  report::Lines out(stdout);
  for (const auto& [name, value] : variables) out.add("export {}={}", name, report::shell_word(value));
  return 0;
}

}  // namespace kautopsy::cli
