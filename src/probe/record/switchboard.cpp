#include "probe/record/switchboard.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/printable.h"
#include "config/job.h"
#include "config/values.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"
#include "store/control_channel.h"

namespace kautopsy::probe {
namespace {

constexpr std::chrono::milliseconds listening_interval{100};

// These outlive a fork.
std::atomic<uint64_t> last_period;
std::atomic<bool> has_had_switchboard;

std::atomic<bool> listener_must_rest;

void say_of_process(std::string_view message) {
  say(fmt::format("process {}: {}", getpid(), printable(message)));
}

void report_unwatched(const std::string& reason) {
  say_of_process(reason);
  unchecked("", reason);
}

std::string_view choice_text(Choice choice) {
  constexpr std::array texts{"chosen",
                             "left out by --ranks",
                             "left out by --only",
                             "left out by --exclude",
                             "left out by --launches",
                             "left out by --steps",
                             "left out by --every"};
  return texts.at(static_cast<size_t>(choice));
}

// `kautopsy run` says these itself.
void say_notices(const Config& config) {
  if (environment_variable(supervisor_variable)) return;
  for (const std::string& sentence : config.unhonoured) say(printable(sentence));
  if (const auto notice = idle_selection_notice(config.watch)) say(printable(*notice));
}

void tell_listener() {
  if (void (*listener)() = Switchboard::listener; listener != nullptr && !listener_must_rest) listener();
}

}  // namespace

Switchboard::Switchboard() : rank_(current_rank()) {
  const Config& config = process_config();
  if (!has_had_switchboard.exchange(true)) {
    pthread_atfork(nullptr, nullptr, [] { is_active = true; });
    // What the listener calls is about to be destroyed.
    static_cast<void>(std::atexit([] { listener_must_rest = true; }));
    if (!config.output.empty()) say_notices(config);
  }
  SwitchState state{.watch = config.watch};
  if (config.paused) state.apply({.turn = Turn::off});
  if (!config.output.empty()) {
    history_.emplace(recorder().log);
    for (const std::string& sentence : config.unhonoured)
      history_->add({WatchFact::Kind::unhonoured, sentence});
    if (config.paused && has_mode(config.watch)) history_->add({WatchFact::Kind::paused});
    folder_ = recorder().log.folder();
  }
  if (folder_) {
    disk_.emplace(run_.emplace(config.output), *folder_);
    // The status comes first: a command either sees it and waits, or has posted its change by now.
    state_ = state;
    status_is_stale_ = true;
    answer();
    state_ = {};
    take_changes(state);
  }
  adopt(state, ChangedBy::start);
  status_is_stale_ = changes_taken_ != 0;
  try {
    if (folder_)
      start_probe_thread("kautopsy-switch",
                         [this, is_inherited = listener != nullptr] { listen(is_inherited); });
  } catch (const std::system_error& error) {
    report_unwatched(fmt::format("`kautopsy control` cannot reach it: {}", error.what()));
  }
}

void Switchboard::listen(bool listener_is_inherited) {
  // It last heard of the parent's switches.
  if (listener_is_inherited) tell_listener();
  for (;; std::this_thread::sleep_for(listening_interval)) {
    try {
      // Only this thread counts the changes, so it can look without the lock.
      if (run_ && store::has_change(*run_, changes_taken_ + 1)) {
        std::unique_lock lock(mutex_);
        SwitchState state = state_;
        take_changes(state);
        const bool differs = state.watch != state_.watch;
        adopt(state, ChangedBy::control);
        lock.unlock();
        if (differs) tell_listener();
      }
      answer();
    } catch (const std::exception& error) {
      lose(error);
    }
  }
}

void Switchboard::take_changes(SwitchState& state) {
  while (run_ && store::has_change(*run_, changes_taken_ + 1)) {
    try {
      state.apply(store::read_change(*run_, ++changes_taken_));
    } catch (const InputError& error) {
      report_unwatched(fmt::format("a change from `kautopsy control` was ignored: {}", error.what()));
    }
  }
}

void Switchboard::answer() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(status_is_stale_, false) || !folder_) return;
  const ProcessStatus status{changes_taken_, state_.watch, has_reached_max_findings(), is_out_of_disk_};
  lock.unlock();
  try {
    store::save_status(*folder_, status);
  } catch (const std::system_error&) {
    lock.lock();
    status_is_stale_ = true;
  }
}

void Switchboard::adopt(const SwitchState& state, ChangedBy by) {
  if (state.watch.selection != state_.watch.selection) use(state.watch.selection);
  const Watch before = std::exchange(state_, state).watch;
  if (state.watch.disk_budget > before.disk_budget) is_out_of_disk_ = false;
  const bool is_lowered = state.watch.max_findings != before.max_findings && finding_count_ != 0;
  publish();
  if (state.watch == before) return;
  if (history_) history_->add(by, state.watch);
  if (is_lowered && has_reached_max_findings()) report_max_findings();
  if (!state.watch.verbose && !before.verbose) return;
  constexpr std::array causes{"at the start", "after `kautopsy control`", "after the program's own change"};
  say_of_process(fmt::format("{}, inspection is {}: {}", causes.at(static_cast<size_t>(by)),
                             has_mode(state.watch) ? "on" : "off", flags_text(state.watch)));
}

void Switchboard::use(const Selection& selection) {
  selector_ = Selector(selection);
  selector_.on_first_match = [this](const Criterion& criterion) {
    if (history_) history_->add({WatchFact::Kind::matched, criterion.value, criterion.option});
  };
  selector_.on_new_name = [this](const std::string& name) {
    if (history_) history_->add({WatchFact::Kind::name_seen, shortened(name)});
  };
  has_chosen_ = has_passed_over_ = false;
}

void Switchboard::publish() {
  const Watch& watch = state_.watch;
  const bool inspects = history_ && !has_reached_max_findings();
  const bool keeps = inspects && !is_out_of_disk_;
  wants_ = {.nonfinite = inspects && watch.nonfinite,
            .stats = keeps && (watch.stats || watch.tensors),
            .tensors = keeps && watch.tensors,
            .inputs = watch.selection.inputs,
            .outputs = watch.selection.outputs,
            .tools = inspects ? watch.tools : 0};
  tools = wants_.tools;
  if (tools != 0) recorder().log.set(store::Counter::tools_used, tools_used_ |= tools);
  if (wants_.any() != (period != 0)) period = wants_.any() ? ++last_period : 0;
  needs_numbers = (wants_.any() || tools != 0) && !watch.selection.launches.empty();
  is_verbose = history_ && watch.verbose;
  is_active = wants_.any() || tools != 0 || is_verbose;
  status_is_stale_ = true;
}

bool Switchboard::has_reached_max_findings() const {
  return finding_count_ >= state_.watch.max_findings.value_or(UINT64_MAX);
}

void Switchboard::report_max_findings() const {
  report_unwatched(
      fmt::format("inspection stopped at --max-findings {}, so later launches were not inspected",
                  state_.watch.max_findings.value_or(0)));
}

Watch Switchboard::watch() {
  const std::lock_guard lock(mutex_);
  return state_.watch;
}

Wants Switchboard::select(const Candidate& launch) {
  std::unique_lock lock(mutex_);
  if (!wants_.any() && wants_.tools == 0) return {};
  const Choice choice = selector_.judge({launch.op, launch.other_names, launch.launch, launch.step, rank_});
  note_choice(choice == Choice::chosen);
  const Wants wants = choice == Choice::chosen ? wants_ : Wants{};
  lock.unlock();
  if (is_verbose)
    say_of_process(fmt::format("launch {} ({}) is {}", launch.launch, launch.op, choice_text(choice)));
  return wants;
}

void Switchboard::note_choice(bool is_chosen) {
  if (std::exchange(is_chosen ? has_chosen_ : has_passed_over_, true) || !history_) return;
  if (const std::string flags = flags_text(state_.watch.selection); !flags.empty())
    history_->add({is_chosen ? WatchFact::Kind::chose : WatchFact::Kind::passed_over, flags});
}

bool Switchboard::admit_finding() {
  const std::lock_guard lock(mutex_);
  if (has_reached_max_findings()) return false;
  ++finding_count_;
  if (has_reached_max_findings()) {
    publish();
    report_max_findings();
  }
  return true;
}

bool Switchboard::spend_disk(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (is_out_of_disk_ || !disk_) return false;
  const uint64_t budget = state_.watch.disk_budget;
  lock.unlock();
  try {
    if (disk_->spend(bytes, budget)) return true;
  } catch (const std::system_error& error) {
    lose(error);
    return false;
  }
  lock.lock();
  if (std::exchange(is_out_of_disk_, true)) return false;
  publish();
  report_unwatched(
      fmt::format("--stats and --tensors stopped at --disk-budget {}, so later tensors were not kept{}",
                  size_option_text(budget), wants_.nonfinite ? "; --nonfinite goes on" : ""));
  return false;
}

void Switchboard::change(const std::function<void(Watch&)>& edit) {
  std::unique_lock lock(mutex_);
  SwitchState state = state_;
  edit(state.watch);
  if (state.watch == state_.watch) return;
  adopt(state, ChangedBy::program);
  lock.unlock();
  tell_listener();
}

void start_switchboard() { PerProcess<Switchboard>::get(); }

}  // namespace kautopsy::probe
