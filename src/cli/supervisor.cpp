#include "cli/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "cli/adapters.h"
#include "cli/ascend_watch.h"
#include "cli/child.h"
#include "cli/opencl_loader.h"
#include "cli/places.h"
#include "config/job.h"
#include "report/text/phrases.h"
#include "report/text/text.h"

namespace kautopsy::cli {
namespace {

using namespace std::chrono_literals;
using analysis::Autopsy;
using analysis::Severity;
using Clock = std::chrono::steady_clock;

constexpr auto poll_interval = 200ms;
constexpr auto grace_before_kill = 2s;
// A wrapper and the terminal can both pass on one Ctrl-C.
constexpr auto least_time_between_interrupts = 300ms;
constexpr auto time_to_insist = 10s;
// For a capture from a device that has stopped answering.
constexpr std::chrono::nanoseconds patience_for_evidence = 120s;
// A reported fault ends nothing, and says enough without its tensors.
constexpr std::chrono::nanoseconds patience_for_tensors = 1s;

bool is_error(const analysis::Finding& finding) {
  return analysis::severity_of(finding.incident.cause) == Severity::error;
}

int own_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? exit_status::signal_base + WTERMSIG(wait_status)
                                  : WEXITSTATUS(wait_status);
}

// The program's own failure matters more than ours.
int with_ci_files(const Job& job, const Autopsy& autopsy, int status) {
  try {
    job.ci_files.write(autopsy);
    return status;
  } catch (const InputError& error) {
    report::Lines(stderr).add("kautopsy: {}", error.what());
    return status != 0 ? status : exit_status::bad_input;
  }
}

int end_unrecorded(const Job& job, const Unchecked& problem, int status) {
  report::Lines(stderr).add("kautopsy: unchecked: {}", problem.reason);
  return with_ci_files(job, {.unchecked = {problem}},
                       status == 0 && job.fail_on_unchecked ? exit_status::finding : status);
}

class Supervisor {
 public:
  Supervisor(const Job& job, store::RunDirectory run, std::vector<Unchecked> problems)
      : job_(job),
        run_(std::move(run)),
        supervision_{.name = store::process_name(host_name(), getpid()),
                     .command = job.command,
                     .options = job.settings.as_flags(),
                     .unchecked = std::move(problems)},
        ascend_(job.settings.effective()) {}

  int run() {
    Environment environment = recording_environment(job_.settings, run_.path());
    environment[supervisor_variable] = supervision_.name;
    ascend_.prepare(environment);
    int wait_status = 0;
    {
      Child child(job_.command, environment, job_.quiet_output);
      supervision_.pid = child.pid();
      save();
      while (!child.has_ended()) attend(child);
      wait_status = child.wait_status();
    }
    return conclude(wait_status);
  }

 private:
  void attend(Child& child) {
    const auto received = child.wait(poll_interval);
    // A failure to read the run must never cost the program its supervisor.
    try {
      if (received && (received->signal == SIGINT || received->signal == SIGTERM))
        interrupt(child, received->signal);
      if (!received && !child.has_ended()) poll_for_errors(child);
      if (!child.has_ended() && run_.processes().empty()) loaders_.observe(child);
      if (!child.has_ended()) ascend_.observe(child);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the final report says what is wrong
    }
    if (received && !received->child_got_it_too) child.send(received->signal);
  }

  Autopsy examine(analysis::Symbols& symbols) const {
    return analysis::examine(run_, &supervision_, symbols);
  }

  void interrupt(Child& child, int signal) {
    const bool is_repeat = supervision_.interrupted_by != 0;
    if (is_repeat && Clock::now() - interrupted_at_ < least_time_between_interrupts) return;
    const bool insists = is_repeat && Clock::now() - interrupted_at_ < time_to_insist;
    supervision_.interrupted_by = signal;
    analysis::Symbols symbols;
    const Autopsy autopsy = examine(symbols);
    interrupted_at_ = Clock::now();
    report::Lines out(stderr);
    out.add("");
    out.add("kautopsy: interrupted by {}", report::signal_name(signal));
    std::set<std::pair<uint32_t, Id>> in_flight;
    for (const analysis::ProcessSummary& summary : autopsy.processes) {
      if (!summary.activity ||
          (summary.state != analysis::ProcessState::running && summary.process->pid != supervision_.pid &&
           summary.activity->in_flight_count == 0)) {
        continue;
      }
      report::write_in_flight(out, summary);
      for (const analysis::TaskView& task : summary.activity->in_flight) {
        if (task.task.kind != TaskKind::gate && summary.state == analysis::ProcessState::running)
          in_flight.emplace(summary.process->pid, task.task.id);
      }
    }
    const bool is_stuck = insists && !in_flight.empty() && in_flight == in_flight_at_interrupt_;
    if (is_stuck) {
      out.add(
          "kautopsy: nothing has moved, so the program is ended; --timeout SECONDS names and captures a "
          "launch that hangs");
    } else if (!in_flight.empty()) {
      out.add("kautopsy: if the program does not stop, interrupt it again within {} s to end it",
              time_to_insist.count());
    }
    out.flush();
    // Python, for one, handles the signal only when the wait for the device returns.
    if (is_stuck) end_program(child);
    in_flight_at_interrupt_ = in_flight;
  }

  void end_program(Child& child) {
    has_ended_program_ = true;
    child.end_with_descendants(grace_before_kill);
  }

  // Servers never exit, so the first error cannot wait for the end. And a hang ends all of the program.
  void poll_for_errors(Child& child) {
    std::set<std::pair<store::Path, Id>> errors;
    bool has_hang = false;
    for (const store::ProcessFolder& folder : run_.processes()) {
      if (settled_.contains(folder.path)) continue;
      const analysis::Recording recording(folder);
      const bool is_ours = recording.process->supervisor == supervision_.name;
      if (!recording.is_alive() || (!is_ours && recording.process->pid != 0)) settled_.insert(folder.path);
      for (const Incident& incident : recording.incidents) {
        if (!is_ours || !recording.stands(incident) ||
            analysis::severity_of(incident.cause) != Severity::error)
          continue;
        const auto evidence = recording.evidence.find(incident.id);
        const bool is_complete = analysis::is_hang(incident.cause)
                                     ? recording.counter(store::Counter::awaits_end) != 0
                                     : evidence != recording.evidence.end() && evidence->second.is_final;
        const auto patience =
            recording.reports.contains(incident.id) ? patience_for_tensors : patience_for_evidence;
        if (recording.is_alive() && !is_complete && wall_clock_ns() < incident.time_ns + patience.count())
          continue;
        errors.emplace(folder.path, incident.id);
        has_hang = has_hang || analysis::is_hang(incident.cause);
      }
    }
    if (has_hang) {
      end_program(child);
    } else if (!announced_ && !std::ranges::includes(weighed_, errors)) {
      weighed_.merge(errors);
      announce_first_error(child);
    }
  }

  void announce_first_error(Child& child) {
    // If the program is ending anyway, the final report will do.
    const auto received = child.wait(50ms);
    if (received && !received->child_got_it_too) child.send(received->signal);
    if (child.has_ended() || !job_.quiet_output.empty()) return;
    analysis::Symbols symbols;
    const Autopsy autopsy = examine(symbols);
    const auto first = std::ranges::find_if(autopsy.findings, is_error);
    if (first == autopsy.findings.end()) return;
    report::Lines out(stderr);
    report::write_finding(out, *first, autopsy);
    announced_.emplace(*first, autopsy);
  }

  void note_missed_captures(const Autopsy& autopsy) {
    uint64_t most = 0;
    for (const analysis::ProcessSummary& summary : autopsy.processes)
      most = std::max(most, summary.launch_count);
    for (const uint64_t launch : job_.settings.effective().capture) {
      const auto has_it = [&](const analysis::Finding& finding) {
        return finding.launch() != nullptr && finding.launch()->task.launch == launch;
      };
      if (std::ranges::any_of(autopsy.findings, has_it)) continue;
      const std::string reason = launch < most ? "it had not run when the program ended"
                                               : fmt::format("the program made {}, numbered from 0",
                                                             report::counted(most, "launch", "launches"));
      supervision_.unchecked.push_back({"", fmt::format("launch {} was not captured: {}", launch, reason)});
    }
  }

  void save() {
    try {
      run_.save(supervision_);
    } catch (const std::system_error& error) {
      if (std::exchange(save_has_failed_, true)) return;
      supervision_.unchecked.push_back(
          {"", fmt::format("the command's outcome could not be saved: {}", error.code().message())});
    }
  }

  int conclude(int wait_status) {
    supervision_.end_ns = wall_clock_ns();
    if (WIFSIGNALED(wait_status)) supervision_.signal = WTERMSIG(wait_status);
    if (WIFEXITED(wait_status)) supervision_.exit_code = WEXITSTATUS(wait_status);
    const int status = own_status(wait_status);
    try {
      const Autopsy autopsy = final_autopsy();
      // Our own helper has said why it cannot start, and its empty run must not become the latest.
      if (job_.is_own_helper && status == exit_status::bad_input && autopsy.launch_count == 0)
        throw StartError("", status);
      if (job_.quiet_output.empty()) {
        report::Lines out(stderr);
        report::write_autopsy(out, autopsy, report::Detail::brief, announced_ ? &*announced_ : nullptr);
      }
      const auto is_a_hang = [](const analysis::Finding& finding) {
        return analysis::is_hang(finding.incident.cause);
      };
      const bool was_ended = has_ended_program_ || std::ranges::any_of(autopsy.findings, is_a_hang);
      const bool fails =
          autopsy.count(Severity::error) > 0 || (job_.fail_on_unchecked && !autopsy.unchecked.empty());
      return with_ci_files(job_, autopsy,
                           was_ended || (status == 0 && fails) ? exit_status::finding : status);
    } catch (const InputError& error) {
      return end_unrecorded(job_, {"", fmt::format("the recording is lost: {}", error.what())}, status);
    }
  }

  Autopsy final_autopsy() {
    analysis::Symbols symbols;
    Autopsy autopsy = examine(symbols);
    if (ascend_.collect(autopsy, supervision_)) autopsy = examine(symbols);
    const size_t known = supervision_.unchecked.size();
    if (autopsy.processes.empty()) {
      for (const std::string& obstacle : loaders_.obstacles())
        supervision_.unchecked.push_back({"", obstacle});
    }
    if (job_.conclude) {
      job_.conclude(autopsy, supervision_);
    } else {
      note_missed_captures(autopsy);
    }
    save();
    try {
      symbols.save(run_.symbols_file(supervision_.name));
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): they can be looked up again
    }
    autopsy.supervisions = {supervision_};
    autopsy.unchecked.insert(autopsy.unchecked.end(),
                             supervision_.unchecked.begin() + static_cast<ptrdiff_t>(known),
                             supervision_.unchecked.end());
    return autopsy;
  }

  const Job& job_;
  store::RunDirectory run_;
  Supervision supervision_;
  AscendWatch ascend_;
  LoaderWatch loaders_;
  std::set<store::Path> settled_;
  std::set<std::pair<store::Path, Id>> weighed_;  // errors, which may all be suppressed
  std::optional<report::PrintedFinding> announced_;
  bool has_ended_program_ = false;
  bool save_has_failed_ = false;
  Clock::time_point interrupted_at_;
  std::set<std::pair<uint32_t, Id>> in_flight_at_interrupt_;
};

int run_unrecorded(const Job& job, const Unchecked& problem) {
  Child child(job.command, {}, job.quiet_output);
  while (!child.has_ended()) {
    const auto received = child.wait(poll_interval);
    if (received && !received->child_got_it_too) child.send(received->signal);
  }
  return end_unrecorded(job, problem, own_status(child.wait_status()));
}

}  // namespace

int supervise(const Job& job) {
  const Config config = job.settings.effective();
  require_optional_parts(config);
  job.ci_files.prepare();
  std::error_code ignored;
  const bool folder_existed = std::filesystem::exists(config.output, ignored);
  Destination destination = claim_destination(config.output, job.title);
  for (const Unchecked& problem : destination.problems)
    report::Lines(stderr).add("kautopsy: {}", problem.reason);
  say_notices(config);
  for (const std::string& sentence : config.unhonoured) destination.problems.push_back({"", sentence});
  try {
    if (!destination.run) return run_unrecorded(job, destination.problems.front());
    return Supervisor(job, *destination.run, destination.problems).run();
  } catch (const StartError& error) {
    // Nothing ran, so the folder is free for the corrected command.
    if (destination.run && !current_rank()) destination.run->abandon(folder_existed);
    if (*error.what() != '\0') report::Lines(stderr).add("kautopsy: {}", error.what());
    return error.status;
  }
}

}  // namespace kautopsy::cli
