// The command line's grammar, in the one file that pays for compiling CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "cli/block_server.h"
#include "cli/manual.h"
#include "cli/verbs.h"
#include "report/text/lines.h"

namespace kautopsy::cli {
namespace {

void add_setting(CLI::App& verb, const Option& option, Settings& settings) {
  const std::string flag = "--" + std::string(option.name);
  const std::string help(option.help);
  if (option.value_name.empty()) {
    // It also takes a value, as in --stats=off.
    verb.add_flag(flag, help)
        ->each([&](const std::string& value) { settings.set(option, value); })
        ->trigger_on_parse();
    verb.add_flag_callback("--no-" + std::string(option.name), [&] { settings.set(option, "0"); })
        ->disable_flag_override()
        ->trigger_on_parse()
        ->group("");
    return;
  }
  verb.add_option_function<std::string>(
          flag, [&](const std::string& value) { settings.set(option, value); }, help)
      ->type_name(std::string(option.value_name))
      ->trigger_on_parse();
}

void add_output(CLI::App& verb, Settings& settings) {
  verb.add_option("-o,--output", settings.output,
                  "Folder for the run (default: a new one in ./kautopsy-runs)")
      ->type_name("DIR");
}

void add_config(CLI::App& verb, Settings& settings) {
  verb.add_option("--config", settings.config_path,
                  "JSON with these options as keys, or msprobe's config.json; --no-FLAG turns a switch off")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "the file's name is empty" : ""; });
}

void add_settings(CLI::App& verb, Settings& settings) {
  add_output(verb, settings);
  add_config(verb, settings);
  for (const Option& option : options()) add_setting(verb, option, settings);
}

void add_fail_on_unchecked(CLI::App& verb, bool& value) {
  verb.add_flag("--fail-on-unchecked", value, "Exit with 66 if anything could not be recorded");
}

void add_file(CLI::App& verb, const std::string& flag, std::string& path, const std::string& help) {
  verb.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& given) {
    return given.empty() || given.starts_with('-') ? "it needs the name of a file" : "";
  });
}

void add_write_suppressions(CLI::App& verb, CiFiles& files) {
  add_file(verb, "--write-suppressions", files.suppressions, "Add a rule for each error and warning to it");
}

void add_ci_files(CLI::App& verb, CiFiles& files) {
  add_file(verb, "--sarif", files.sarif, "Also write the findings as SARIF 2.1.0");
  add_write_suppressions(verb, files);
}

void add_operator_replay(CLI::App& verb, ReplayArguments& arguments) {
  verb.add_flag("--reference", arguments.with_reference,
                "PyTorch: also run it on the CPU in float64, and compare");
  verb.add_option("--python", arguments.python,
                  "PyTorch: the interpreter (default: the one that was recorded)")
      ->type_name("PATH");
  verb.add_option("--import", arguments.imports, "PyTorch: a module, .py or .so that registers the operator")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_import(CLI::App& app, ImportArguments& arguments) {
  CLI::App& verb =
      *app.add_subcommand("import", "Turn a dump of msprobe, or Ascend's dump or log, into a run");
  verb.add_option("dump", arguments.path,
                  "One folder, a tree of steps and ranks, one file, or - for a log on standard input")
      ->type_name("PATH")
      ->required();
  verb.add_option("-o,--output", arguments.output, "A new folder for the run")->type_name("DIR")->required();
}

void add_control(CLI::App& app, ControlArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("control", "Change what a running job inspects, or print that");
  verb.add_option("words", arguments.words, "A run (default: the latest that is running), and on or off")
      ->type_name("[DIR] [on|off]");
  add_config(verb, arguments.settings);
  for (const Option& option : options()) {
    if (option.is_live) add_setting(verb, option, arguments.settings);
  }
  verb.add_flag("--all", arguments.selects_all, "Clear the selection first");
}

void add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App& verb = *app.add_subcommand(
      "export", "Write tensors, statistics, a training's health, a trace, or a capture as C");
  verb.add_option("run", arguments.path, "A run (default: the latest), or a capture")->type_name("DIR");
  verb.add_option("-o,--output", arguments.output, "A new folder or file, or - for standard output")
      ->type_name("PATH")
      ->required();
  verb.add_option("--format", arguments.format,
                  "Default: by the extension; without one, npy of a run and c of a capture")
      ->type_name("npy|safetensors|csv|trace|c|health|tensorboard");
  verb.add_flag("--force", arguments.force, "Replace the file if it exists");
  verb.add_option_function<std::string>(
          "--tensor", [&](const std::string& pattern) { arguments.tensors.push_back(pattern); },
          "Export these tensors: a glob, or re:EXPRESSION; repeatable")
      ->type_name("PATTERN")
      ->trigger_on_parse();
  for (const char* name : {"only", "exclude", "launches", "steps", "ranks", "every", "sides"})
    add_setting(verb, option_named(name), arguments.settings);
  verb.footer("The options from --only on choose what to export, as they choose what `run` inspects.");
}

void add_matching(CLI::App& verb, CompareArguments& arguments) {
  verb.add_flag("--exact", arguments.exact, "Find the first bit that differs");
  verb.add_option("--tolerance", arguments.tolerance,
                  "Take this relative error for any operator's rounding, such as 0.001")
      ->type_name("ERROR");
  verb.add_option("--map", arguments.mapping, "Operators and modules, in lines of: name in A = name in B")
      ->type_name("FILE");
}

void add_compare(CLI::App& app, CompareArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("compare", "Name the first launch at which two runs part");
  verb.add_option("runs", arguments.paths, "The reference and the run under test; or dumps, as for `import`")
      ->type_name("DIR")
      ->expected(2)
      ->required();
  verb.add_flag("--json", arguments.json, "Print JSON");
  verb.add_flag("--launches", arguments.launches, "List every launch with its error");
  verb.add_option("--csv", arguments.csv,
                  "Write a row for each launch to a new file, or - for standard output")
      ->type_name("PATH");
  verb.add_flag("--force", arguments.force, "Replace that file if it exists");
  add_matching(verb, arguments);
  verb.add_flag("--fail-on-undecided,--fail-on-unchecked", arguments.fail_on_unchecked,
                "Exit with 66 also if anything stays undecided");
}

void add_report(CLI::App& app, ReportArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("report", "Write a run, or a comparison of two, as one HTML page");
  verb.add_option("runs", arguments.runs.paths, "A run (default: the latest), or two to compare")
      ->type_name("DIR")
      ->expected(0, 2);
  verb.add_option("-o,--output", arguments.output,
                  "A new file, or - for standard output (default: kautopsy-report.html)")
      ->type_name("FILE");
  verb.add_flag("--force", arguments.force, "Replace the file if it exists");
  add_matching(verb, arguments.runs);
}

void add_running_verb(CLI::App& app, const std::string& name, const std::string& help,
                      RunArguments& arguments) {
  CLI::App& verb = *app.add_subcommand(name, help);
  add_settings(verb, arguments.settings);
  add_fail_on_unchecked(verb, arguments.fail_on_unchecked);
  add_ci_files(verb, arguments.ci_files);
  verb.prefix_command()->footer(fmt::format(
      "The program and its arguments come last: kautopsy {} [OPTIONS] -- PROGRAM [ARGUMENTS...]", name));
}

// The program's words are those after "--", or else those that the parser did not know.
std::vector<std::string> program_words(const CLI::App& verb, const std::vector<std::string>& separated) {
  const std::vector<std::string> rest = verb.remaining();
  const std::string& name = verb.get_name();
  if (!rest.empty() && (rest.front().starts_with('-') || !separated.empty()))
    throw InputError(fmt::format("{0} has no option {1}; see `kautopsy {0} --help`", name, rest.front()));
  if (rest.empty() && separated.empty())
    throw InputError(
        fmt::format("{0} needs a program: kautopsy {0} [OPTIONS] -- PROGRAM [ARGUMENTS...]", name));
  return rest.empty() ? separated : rest;
}

std::vector<VerbHelp> help_of(const CLI::App& app) {
  std::vector<VerbHelp> verbs;
  for (const CLI::App* verb : app.get_subcommands({})) {
    VerbHelp& entry =
        verbs.emplace_back(verb->get_name(), verb->get_description(), verb->get_prefix_command());
    for (const CLI::Option* option : verb->get_options()) {
      if (option->get_group().empty() || option == verb->get_help_ptr()) continue;
      OptionHelp& line = entry.options.emplace_back();
      for (const std::string& name : option->get_snames()) line.flags.push_back("-" + name);
      for (const std::string& name : option->get_lnames()) line.flags.push_back("--" + name);
      if (option->get_items_expected_max() > 0) line.value_name = option->get_type_name();
      line.help = option->get_description();
    }
  }
  return verbs;
}

struct Grammar {
  Grammar();
  int dispatch(std::vector<std::string> words);

  CLI::App app{"Runs an unmodified accelerator program and names the kernel that broke it.", "kautopsy"};
  RunArguments run_arguments;
  ShowArguments show_arguments;
  ImportArguments import_arguments;
  ReplayArguments replay_arguments;
  CompareArguments compare_arguments;
  ControlArguments control_arguments;
  ExportArguments export_arguments;
  ReportArguments report_arguments;
  Settings env_settings;
  std::string doctor_python;
  bool wants_manual = false;
  bool wants_completion = false;
};

Grammar::Grammar() {
  app.set_version_flag("--version", "kautopsy " KAUTOPSY_VERSION);
  app.add_flag("--manual", wants_manual, "Print the manual page, for `man -l -`");
  app.add_flag("--bash-completion", wants_completion, "Print the completion script for Bash");
  app.require_subcommand(0, 1);

  add_running_verb(app, "run", "Record a program, and name the launch that crashes or hangs", run_arguments);
  add_running_verb(app, "check", "Check a program's kernels, and name the line that overruns", run_arguments);

  CLI::App& show = *app.add_subcommand("show", "Print the findings of a run, or what a capture holds");
  show.add_option("path", show_arguments.path,
                  "A run, a capture, a dump or Ascend's log (default: the latest run)")
      ->type_name("DIR");
  show.add_flag("--json", show_arguments.json, "Print JSON");
  show.add_flag("--launches", show_arguments.launches, "List every launch that the journal has");
  show.add_flag("--sarif", show_arguments.sarif, "Print SARIF 2.1.0")
      ->excludes("--json")
      ->excludes("--launches");
  add_write_suppressions(show, show_arguments.ci_files);

  CLI::App& replay = *app.add_subcommand("replay", "Run a captured launch alone, and record that");
  replay
      .add_option("capture", replay_arguments.capture,
                  "A capture, or a run that has one (default: the latest run)")
      ->type_name("DIR");
  add_output(replay, replay_arguments.settings);
  replay
      .add_option("--device", replay_arguments.device, "A number from `kautopsy doctor`, or part of a name")
      ->type_name("DEVICE");
  replay.add_flag("--check", replay_arguments.checks, "Check the launch, as `kautopsy check` does");
  for (const char* name :
       {"tool", "suppressions", "proofs", "nonfinite", "poison", "stats", "tensors", "reduce-on", "timeout"})
    add_setting(replay, option_named(name), replay_arguments.settings);
  add_fail_on_unchecked(replay, replay_arguments.fail_on_unchecked);
  add_ci_files(replay, replay_arguments.ci_files);
  add_operator_replay(replay, replay_arguments);

  add_compare(app, compare_arguments);
  add_import(app, import_arguments);
  add_control(app, control_arguments);
  add_export(app, export_arguments);
  add_report(app, report_arguments);
  app.add_subcommand("nvcc", "Build CUDA C++ for the simulator, with nvcc's flags");
  app.add_subcommand("doctor", "List the devices, and prove on a planted fault that recording works")
      ->add_option("--python", doctor_python,
                   "Test this interpreter's PyTorch instead, and build its bridge ahead")
      ->type_name("PATH")
      ->check([](const std::string& path) { return path.empty() ? "the interpreter's name is empty" : ""; });
  add_settings(
      *app.add_subcommand("env", "Print the variables that record processes which someone else starts"),
      env_settings);
}

int Grammar::dispatch(std::vector<std::string> words) {
  if (!words.empty() && words.front() == "nvcc") return nvcc({words.begin() + 1, words.end()});
  // The program's own arguments never go through the parser.
  std::vector<std::string> command;
  if (const auto separator = std::ranges::find(words, "--");
      separator != words.end() && (words.front() == "run" || words.front() == "check")) {
    command.assign(separator + 1, words.end());
    words.erase(separator, words.end());
  }
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see `kautopsy --help`", error.what()));
  }
  if (app.got_subcommand("run") || app.got_subcommand("check")) {
    run_arguments.command = program_words(*app.get_subcommands().front(), command);
    run_arguments.checks = app.got_subcommand("check");
    return run(run_arguments);
  }
  if (app.got_subcommand("show")) return show(show_arguments);
  if (app.got_subcommand("import")) return import_run(import_arguments);
  if (app.got_subcommand("replay")) return replay(replay_arguments);
  if (app.got_subcommand("compare")) return compare(compare_arguments);
  if (app.got_subcommand("control")) return control(control_arguments);
  if (app.got_subcommand("export")) return export_run(export_arguments);
  if (app.got_subcommand("report")) return report_page(report_arguments);
  if (app.got_subcommand("doctor")) return doctor(doctor_python);
  if (app.got_subcommand("env")) return env(env_settings);
  if (wants_manual || wants_completion) {
    std::cout << (wants_manual ? manual_page(app.get_description(), help_of(app))
                               : bash_completion(help_of(app)));
    return 0;
  }
  std::cerr << app.help();
  return exit_status::bad_input;
}

int fail(const std::exception& error, int status) {
  report::Lines(stderr).add("kautopsy: {}", error.what());
  return status;
}

}  // namespace
}  // namespace kautopsy::cli

int main(int argc, char** argv) {
  using namespace kautopsy;
  try {
    if (argc == 2 && argv[1] == cli::serve_blocks_flag) return cli::serve_blocks();
    const std::vector<std::string> words(argv + 1, argv + argc);
    const bool is_compiler = std::string_view(argv[0]).ends_with("nvcc");
    const int status = is_compiler ? cli::nvcc(words) : cli::Grammar().dispatch(words);
    if (!std::cout.flush() || std::ferror(stdout) != 0)
      throw std::runtime_error("the output could not be written");
    return status;
  } catch (const InputError& error) {
    return cli::fail(error, exit_status::bad_input);
  } catch (const std::exception& error) {
    return cli::fail(error, exit_status::internal_failure);
  }
}
