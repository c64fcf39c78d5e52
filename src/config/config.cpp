#include "config/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/environment.h"
#include "base/error.h"
#include "config/config_file.h"
#include "config/values.h"

namespace kautopsy {
namespace {

using Syntax = Option::Syntax;

constexpr bool live = true;

void parse_sides(Config& config, std::string_view text) {
  const std::string word = normalized(text);
  const bool inputs = word == "inputs" || word == "input" || word == "both";
  const bool outputs = word == "outputs" || word == "output" || word == "both";
  if (!inputs && !outputs) throw InputError("expected inputs, outputs or both");
  config.watch.selection.inputs = inputs;
  config.watch.selection.outputs = outputs;
}

void parse_level(Config& config, std::string_view text) {
  const std::string word = normalized(text);
  if (word != "operator" && word != "module") throw InputError("expected operator or module");
  config.watch.level = word == "module" ? Level::modules : Level::operators;
}

void parse_max_findings(Config& config, std::string_view text) {
  config.watch.max_findings = normalized(text) == "none" ? std::nullopt : std::optional(parse_count(text));
}

void parse_reduction(Config& config, std::string_view text) {
  const std::string word = normalized(text);
  if (word == "auto") {
    config.reduction = Reduction::automatic;
  } else if (word == "device" || word == "host") {
    config.reduction = word == "host" ? Reduction::host : Reduction::device;
  } else {
    throw InputError("expected auto, device or host");
  }
}

constexpr auto table = std::to_array<Option>({
    {"nonfinite", "KAUTOPSY_NONFINITE", "", "Name the launch that makes the first NaN or infinity",
     Syntax::single,
     [](Config& config, std::string_view value) { config.watch.nonfinite = parse_switch(value); }, live},
    {"stats", "KAUTOPSY_STATS", "", "Keep statistics and a hash of each launch's tensors", Syntax::single,
     [](Config& config, std::string_view value) { config.watch.stats = parse_switch(value); }, live},
    {"tensors", "KAUTOPSY_TENSORS", "", "Keep the tensors' contents too; implies --stats", Syntax::single,
     [](Config& config, std::string_view value) { config.watch.tensors = parse_switch(value); }, live},
    {"tool", "KAUTOPSY_TOOL", "LIST", "Check launches with memcheck, racecheck, initcheck, synccheck, fpcheck, all or none",
     Syntax::single, [](Config& config, std::string_view value) { config.watch.tools = parse_tools(value); },
     live},
    {"only", "KAUTOPSY_ONLY", "PATTERN", "Inspect these operators: a glob, or re:EXPRESSION; repeatable",
     Syntax::patterns,
     [](Config& config, std::string_view value) { config.watch.selection.only = parse_patterns(value); },
     live},
    {"exclude", "KAUTOPSY_EXCLUDE", "PATTERN", "Do not inspect these operators; repeatable", Syntax::patterns,
     [](Config& config, std::string_view value) { config.watch.selection.exclude = parse_patterns(value); },
     live},
    {"launches", "KAUTOPSY_LAUNCHES", "RANGES", "Inspect these launches, such as 5,10-20,100-",
     Syntax::numbers,
     [](Config& config, std::string_view value) { config.watch.selection.launches = parse_ranges(value); },
     live},
    {"steps", "KAUTOPSY_STEPS", "RANGES", "Inspect these steps, as the program marks them", Syntax::numbers,
     [](Config& config, std::string_view value) { config.watch.selection.steps = parse_ranges(value); },
     live},
    {"ranks", "KAUTOPSY_RANKS", "RANGES", "Inspect these ranks", Syntax::numbers,
     [](Config& config, std::string_view value) { config.watch.selection.ranks = parse_ranges(value); },
     live},
    {"every", "KAUTOPSY_EVERY", "N", "Inspect every Nth launch of each chosen operator, from its first",
     Syntax::single,
     [](Config& config, std::string_view value) { config.watch.selection.every = parse_count(value); }, live},
    {"sides", "KAUTOPSY_SIDES", "inputs|outputs|both", "The tensors that --stats and --tensors keep",
     Syntax::single, parse_sides, live},
    {"level", "KAUTOPSY_LEVEL", "operator|module",
     "Whose tensors --stats and --tensors keep in PyTorch (default operator)", Syntax::single, parse_level},
    {"max-findings", "KAUTOPSY_MAX_FINDINGS", "N|none", "Stop inspecting a process after N errors",
     Syntax::single, parse_max_findings, live},
    {"disk-budget", "KAUTOPSY_DISK_BUDGET", "SIZE",
     "Stop --stats and --tensors when the run has kept this much (default 10G)", Syntax::single,
     [](Config& config, std::string_view value) { config.watch.disk_budget = parse_size(value, 0); }, live},
    {"fault-dumps", "KAUTOPSY_FAULT_DUMPS", "on|off", "Save a faulting task's memory (default on)",
     Syntax::single,
     [](Config& config, std::string_view value) { config.watch.fault_dumps = parse_switch(value); }, live},
    {"verbose", "KAUTOPSY_VERBOSE", "", "Log what attaches, each task, and each decision of the selection",
     Syntax::single,
     [](Config& config, std::string_view value) { config.watch.verbose = parse_switch(value); }, live},
    {"paused", "KAUTOPSY_PAUSED", "", "Start with inspection off, until `kautopsy control on`",
     Syntax::single, [](Config& config, std::string_view value) { config.paused = parse_switch(value); }},
    {"audit", "KAUTOPSY_AUDIT", "", "Look for wrong but finite numbers in PyTorch; implies --nonfinite",
     Syntax::single,
     [](Config& config, std::string_view value) {
       config.audit = parse_switch(value);
       config.watch.nonfinite = config.watch.nonfinite || config.audit;
     }},
    {"poison", "KAUTOPSY_POISON", "",
     "Fill PyTorch's fresh floating-point memory with a marked NaN; implies --nonfinite", Syntax::single,
     [](Config& config, std::string_view value) {
       config.poison = parse_switch(value);
       config.watch.nonfinite = config.watch.nonfinite || config.poison;
     }},
    {"cuda", "KAUTOPSY_CUDA", "", "Record CUDA's launches too, through a forwarding libcuda.so.1",
     Syntax::single, [](Config& config, std::string_view value) { config.cuda = parse_switch(value); }},
    {"simulate", "KAUTOPSY_SIMULATE", "", "Run Triton's kernels on the CPU, where \"cuda\" tensors then live",
     Syntax::single, [](Config& config, std::string_view value) { config.simulate = parse_switch(value); }},
    {"reduce-on", "KAUTOPSY_REDUCE_ON", "auto|device|host", "Where tensors are scanned (default auto)",
     Syntax::single, parse_reduction},
    {"timeout", "KAUTOPSY_TIMEOUT", "SECONDS", "Name a launch that runs longer, and end the program",
     Syntax::single, [](Config& config, std::string_view value) { config.timeout = parse_duration(value); }},
    {"sync", "KAUTOPSY_SYNC", "", "Wait after each launch where that cannot deadlock, to leave one suspect",
     Syntax::single, [](Config& config, std::string_view value) { config.sync = parse_switch(value); }},
    {"snapshot", "KAUTOPSY_SNAPSHOT", "",
     "Copy the inputs before each launch, so that a capture has the originals", Syntax::single,
     [](Config& config, std::string_view value) { config.snapshot = parse_switch(value); }},
    {"capture", "KAUTOPSY_CAPTURE", "N[,N...]", "Capture these launches, with their inputs and outputs",
     Syntax::numbers, [](Config& config, std::string_view value) { config.capture = parse_launches(value); }},
    {"wait-limit", "KAUTOPSY_WAIT_LIMIT", "SECONDS",
     "Longest that --sync and --capture wait for a launch (default 10)", Syntax::single,
     [](Config& config, std::string_view value) { config.wait_limit = parse_duration(value); }},
    {"journal-limit", "KAUTOPSY_JOURNAL_LIMIT", "SIZE", "Size of each process's journal (default 32M)",
     Syntax::single,
     [](Config& config, std::string_view value) { config.journal_limit = parse_size(value, 1); }},
    {"capture-limit", "KAUTOPSY_CAPTURE_LIMIT", "SIZE",
     "Most buffer contents to save for one launch (default 2G)", Syntax::single,
     [](Config& config, std::string_view value) { config.capture_limit = parse_size(value, 0); }},
    {"suppressions", "KAUTOPSY_SUPPRESSIONS", "FILE", "Count, but do not report, the findings that it lists",
     Syntax::path,
     [](Config& config,
        std::string_view value) { config.suppressions = read_suppressions(std::string(value)); }},
    {"proofs", "KAUTOPSY_PROOFS", "",
     "Leave out the checks that a launch provably passes (default; --no-proofs runs them all)",
     Syntax::single, [](Config& config, std::string_view value) { config.proofs = parse_switch(value); }},
    {"instrument-limit", "KAUTOPSY_INSTRUMENT_LIMIT", "SECONDS",
     "Longest that instrumenting one kernel may take (default 60)", Syntax::single,
     [](Config& config, std::string_view value) { config.instrument_limit = parse_duration(value); }},
    {"cache-limit", "KAUTOPSY_CACHE_LIMIT", "SIZE",
     "Size of the cache of instrumented kernels (default 512M)", Syntax::single,
     [](Config& config, std::string_view value) { config.cache_limit = parse_size(value, 0); }},
});

}  // namespace

void Option::apply(Config& config, std::string_view value, std::string_view spelled_as) const {
  try {
    parse(config, value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is \"{}\": {}", spelled_as, shortened(value), error.what()));
  }
}

std::span<const Option> options() { return table; }

const Option* find_option(std::string_view name) {
  const auto* const found = std::ranges::find(table, name, &Option::name);
  return found != table.end() ? found : nullptr;
}

Config config_from_environment() {
  Config config;
  if (const auto path = environment_variable(config_variable))
    config.unhonoured = apply_config_file(config, *path);
  if (auto output = environment_variable(output_variable)) config.output = std::move(*output);
  for (const Option& option : table) {
    if (const auto value = environment_variable(option.variable))
      option.apply(config, *value, option.variable);
  }
  return config;
}

bool turns_on(std::string_view mode, std::string_view value) {
  return mode == "tool" ? parse_tools(value) != 0 : parse_switch(value);
}

std::optional<std::string> idle_selection_notice(const Watch& watch) {
  const std::string flags = flags_text(watch.selection);
  if (has_mode(watch) || flags.empty()) return std::nullopt;
  return fmt::format("{} has no effect without --nonfinite, --stats or --tensors", shortened(flags));
}

}  // namespace kautopsy
