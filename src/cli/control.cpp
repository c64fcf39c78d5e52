#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "analysis/recording.h"
#include "base/environment.h"
#include "base/error.h"
#include "cli/places.h"
#include "cli/verbs.h"
#include "config/config_file.h"
#include "config/values.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"
#include "report/text/watched.h"
#include "store/control_channel.h"

namespace kautopsy::cli {
namespace {

constexpr std::chrono::seconds patience_for_answers{5};

bool is_running(const store::ProcessFolder& process) { return analysis::Recording(process).is_alive(); }

bool is_under_way(const Supervision& supervision) {
  if (supervision.end_ns != 0) return false;
  // A supervisor that was killed has written no end. Only its own host can tell.
  const std::string here = store::process_name(host_name(), 0);
  if (supervision.name.substr(0, supervision.name.rfind('-')) != here.substr(0, here.rfind('-'))) return true;
  return kill(static_cast<pid_t>(supervision.pid), 0) == 0 || errno != ESRCH;
}

bool has_finished(const store::RunDirectory& run) {
  const std::vector<store::ProcessFolder> processes = run.processes();
  const std::vector<store::Path> commands = run.supervision_files();
  const auto goes_on = [](const store::Path& file) {
    return std::ranges::any_of(store::Segment(file).all<Supervision>(), is_under_way);
  };
  // A run from `kautopsy env` has nothing in it until its first process starts.
  return !(processes.empty() && commands.empty()) && std::ranges::none_of(processes, is_running) &&
         std::ranges::none_of(commands, goes_on);
}

store::RunDirectory running_job(const std::string& path) {
  for (const store::Path& folder : path.empty() ? latest_runs() : std::vector<store::Path>{path}) {
    store::RunDirectory run(folder);
    if (const auto damage = run.check(); damage && !path.empty()) throw InputError(*damage);
    if (!has_finished(run)) return run;
  }
  if (path.empty())
    throw InputError("every run in ./kautopsy-runs has finished; name one that is still running");
  throw InputError(fmt::format("the run {} has finished: none of its processes is running", path));
}

struct Request {
  std::string path;
  ControlChange change;
};

void read_words(const std::vector<std::string>& words, Request& request) {
  for (const std::string& word : words) {
    if (request.change.turn == Turn::none && (word == "on" || word == "off")) {
      request.change.turn = word == "on" ? Turn::on : Turn::off;
    } else if (request.path.empty()) {
      request.path = word;
    } else {
      throw InputError(
          fmt::format(R"(expected a run, and on or off, but got "{}" and "{}")", request.path, word));
    }
  }
}

void add_file(const std::string& path, ControlChange& change) {
  const ConfigFile file = read_config_file(path);
  report::Lines out(stderr);
  for (const std::string& sentence : file.unhonoured) out.add("kautopsy: {}", sentence);
  if (!file.output.empty()) out.add("kautopsy: {}: a running program keeps its run's folder", path);
  for (const auto& [option, value] : file.values) {
    if (option->is_live) {
      change.assignments.push_back({std::string(option->name), value});
    } else if (option->name != "paused") {
      out.add("kautopsy: {}: --{} cannot be changed in a running program", path, option->name);
    } else if (change.turn == Turn::none) {
      change.turn = parse_switch(value) ? Turn::off : Turn::on;
    }
  }
}

Request request_of(const ControlArguments& arguments) {
  Request request;
  read_words(arguments.words, request);
  std::vector<Assignment>& assignments = request.change.assignments;
  // Later assignments win.
  if (arguments.selects_all) {
    assignments = {{"only", ""},     {"exclude", ""}, {"launches", "all"}, {"steps", "all"},
                   {"ranks", "all"}, {"every", "1"},  {"sides", "both"}};
  }
  const bool says_off = request.change.turn == Turn::off;
  if (!arguments.settings.config_path.empty()) add_file(arguments.settings.config_path, request.change);
  for (const auto& [option, value] : arguments.settings.values()) {
    if (says_off && is_mode(option->name) && turns_on(option->name, value))
      throw InputError(
          fmt::format("off stops all inspection; to stop one mode, give {} alone",
                      option->value_name.empty() ? fmt::format("--no-{}", option->name) : "--tool none"));
    assignments.push_back({std::string(option->name), value});
  }
  return request;
}

struct Answer {
  store::ProcessFolder folder;
  std::optional<ProcessStatus> status;

  // A process that does not listen yet reads all changes before its first launch.
  bool lacks(uint64_t change) const { return status && status->changes_taken < change; }
};

std::vector<Answer> await_answers(const store::RunDirectory& run, uint64_t change) {
  const auto deadline = std::chrono::steady_clock::now() + patience_for_answers;
  std::vector<Answer> answers;
  for (const store::ProcessFolder& folder : run.processes()) {
    while (is_running(folder)) {
      Answer answer{folder, store::read_status(folder)};
      if (!answer.lacks(change) || std::chrono::steady_clock::now() > deadline) {
        answers.push_back(std::move(answer));
        break;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  return answers;
}

std::string state_text(const Answer& answer, uint64_t change) {
  if (!answer.status) return "has launched nothing yet, and reads the switches when it does";
  if (answer.lacks(change))
    return "HAS NOT ANSWERED: it may be stopped, and takes the change up when it goes on";
  std::string text = report::watch_text(answer.status->watch);
  if (answer.status->has_reached_max_findings) text += "; stopped at --max-findings";
  if (answer.status->has_reached_disk_budget) text += "; --stats and --tensors stopped at --disk-budget";
  return text;
}

void write_answers(const store::RunDirectory& run, const std::vector<Answer>& answers, uint64_t change) {
  report::Lines out(stdout);
  out.add("{}: {} running", report::path_text(run.path()),
          report::counted(answers.size(), "process", "processes"));
  for (const Answer& answer : answers)
    out.add("  {}  {}", answer.folder.path.filename().string(), state_text(answer, change));
  if (answers.empty() && change != 0) out.add("  the change waits for the processes that start later");
}

void warn_of_no_effect(const std::vector<Answer>& answers, const ControlChange& change, uint64_t number) {
  report::Lines out(stderr);
  const auto silent =
      std::ranges::count_if(answers, [&](const Answer& answer) { return answer.lacks(number); });
  if (silent > 0) {
    out.add("kautopsy: {} not answer within {} s", report::counted(silent, "process did", "processes did"),
            patience_for_answers.count());
  }
  if (change.turn != Turn::none || answers.empty()) return;
  const auto is_idle = [](const Answer& answer) {
    return answer.status && idle_selection_notice(answer.status->watch);
  };
  if (std::ranges::all_of(answers, is_idle))
    out.add("kautopsy: inspection is off, so the selection has no effect until `kautopsy control on`");
}

}  // namespace

int control(const ControlArguments& arguments) {
  const auto [path, change] = request_of(arguments);
  const store::RunDirectory run = running_job(path);
  uint64_t number = 0;
  try {
    if (change.turn != Turn::none || !change.assignments.empty()) number = store::post_change(run, change);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write to {}: {}", run.path().string(), error.code().message()));
  }
  const std::vector<Answer> answers = await_answers(run, number);
  write_answers(run, answers, number);
  if (number != 0) warn_of_no_effect(answers, change, number);
  return 0;
}

}  // namespace kautopsy::cli
