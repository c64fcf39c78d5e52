// Submission and Wait: the two moments at which the program meets the device.
#include <algorithm>
#include <set>

#include "probe/probe.h"
#include "probe/record/monitor.h"
#include "probe/record/order.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

// Kernels that outlasted the wait limit once. They may be waiting for the host or for another launch.
struct SlowKernels {
  std::mutex mutex;
  std::set<Id> ids;
};

bool can_wait_for(const Flight& flight) {
  if (this_thread().callback_depth > 0 || flight.may_talk_to_host || flight.task->open_gate()) return false;
  auto& slow = PerProcess<SlowKernels>::get();
  const std::lock_guard lock(slow.mutex);
  return !slow.ids.contains(flight.task->kernel);
}

void give_up_waiting_for(const LiveTask& task) {
  unchecked(task.op(), "it outlasted --wait-limit, so its launches are no longer waited for");
  auto& slow = PerProcess<SlowKernels>::get();
  const std::lock_guard lock(slow.mutex);
  slow.ids.insert(task.kernel);
}

// One launch at a time, so that its number is known beforehand and it runs alone. The wait is bounded,
// since the thread whose turn it is may be waiting for this one.
bool take_turn(Recorder& state) {
  if (this_thread().callback_depth > 0) return false;
  return wait_until(2 * state.config.wait_limit, [&] { return !state.launch_turn_taken.exchange(true); });
}

// Some drivers tell only a wait for the whole stream. Another thread could put a gated task into that
// stream just before, so no gate may exist, and none may be made meanwhile.
Status fetch_late_error(const Flight& flight, Recorder& state) {
  ++state.stream_waits;
  const Status status =
      flight.work->wait(state.open_gates == 0 && state.tracker.is_idle(*flight.task->on_stream));
  --state.stream_waits;
  return status;
}

// An operator's own inspection covers the kernels that it launches, but no tool checks them.
void list_as_uninspected(const LiveTask& task) {
  if (!task.is_launch()) return;
  Recorder& state = recorder();
  if (state.config.snapshot && task.parent.empty())
    state.notes.unchecked("", "--snapshot does not copy the memory of the kernels that --cuda records");
  if (!is_watching()) return;
  const Wants wants = select({task.op(), {}, state.tracker.next_launch(*task.on_stream->runtime), task.step});
  if (wants.tools != 0) state.notes.unchecked("", "no tool checks the kernels that --cuda records");
  if (wants.any() && task.parent.empty())
    state.notes.unchecked(task.op(), "it is not inspected, since nothing tells what its pointers point to");
}

void confirm_tasks(std::span<const TaskRef> tasks) {
  Tracker& tracker = recorder().tracker;
  tracker.poll(Tracker::Depth::heads);
  for (const TaskRef& task : tasks) {
    task->confirmed = true;
    if (task->on_stream && task->on_stream->in_order && tracker.confirm(*task->on_stream, task->id + 1))
      events.wait_succeeded(*task->on_stream);
  }
}

}  // namespace

Submission::Submission(FlightRef flight) : flight_(std::move(flight)) {
  Recorder& state = recorder();
  LiveTask& task = *flight_->task;
  task.stream = task.refer_to(task.on_stream);
  if (task.stack == 0) task.stack = task.refer_to(state.stacks.current());
  stamp(task, task.is_launch() && task.on_stream->on_device->runs_on_host);
  try {
    if (flight_->is_opaque) list_as_uninspected(task);
    const bool is_watched = is_watching() && !flight_->is_opaque;
    if (task.is_launch()) take_turn_if_needed(is_watched);
    track(is_watched);
  } catch (...) {
    state.tracker.remove(flight_);
    if (has_turn_) state.launch_turn_taken = false;
    throw;
  }
}

void Submission::take_turn_if_needed(bool is_watched) {
  Recorder& state = recorder();
  const Config& config = state.config;
  const bool needs_number = is_watched && selects_by_number();
  if (!config.sync && config.capture.empty() && !needs_number) return;
  const Runtime& runtime = *flight_->task->on_stream->runtime;
  const bool has_requests_left =
      config.capture.lower_bound(state.tracker.next_launch(runtime)) != config.capture.end();
  has_turn_ = (config.sync || has_requests_left || needs_number) && take_turn(state);
  flight_->capture_requested = config.capture.contains(state.tracker.next_launch(runtime));
}

void Submission::track(bool is_watched) {
  Recorder& state = recorder();
  Flight& flight = *flight_;
  LiveTask& task = *flight.task;
  if (is_watched) flight.period = watch_period();
  if (is_watched && task.is_launch())
    flight.wants = select({task.op(), {}, state.tracker.next_launch(*task.on_stream->runtime), task.step});
  if (flight.wants.any() || flight.wants.tools != 0) finish_before_exit_handlers();
  events.preparing(flight);
  if (has_turn_ || flight.snapshot || flight.wants.any()) task.time_ns = elapsed_ns();
  task.id = next_id();
  if (!flight.is_opaque && (flight.period != 0 || follows_order())) place_in_order(flight);
  state.tracker.add(flight_);
  if (!task.is_launch()) state.tracker.record(flight.task);
  if (flight.period != 0) events.tracked(flight);
}

Submission::~Submission() {
  Recorder* state = PerProcess<Recorder>::peek();
  if (state == nullptr) return;
  if (!flight_->accepted) {
    flight_->refused = true;
    flight_->task->progress = Progress::failed;
    state->tracker.remove(flight_);
  }
  try {
    events.issued(*flight_);
  } catch (const std::exception& error) {
    state->log.lose(error);
  }
  flight_->copies.clear();
  flight_->task->issued.store(true, std::memory_order_release);
  if (has_turn_) state->launch_turn_taken = false;
}

void Submission::accept() {
  Recorder& state = recorder();
  const TaskRef& task = flight_->task;
  if (task->is_launch()) {
    state.tracker.record(task);
    // A launch from a callback takes no turn, so the number that was foreseen can be wrong.
    if (!state.config.capture.empty())
      flight_->capture_requested = state.config.capture.contains(task->launch.value_or(0));
  }
  const bool waits =
      task->is_launch() && (state.config.sync || flight_->capture_requested) && can_wait_for(*flight_);
  // While we wait, the monitor must not save the capture without its outputs.
  flight_->is_awaited = waits;
  flight_->accepted.store(true, std::memory_order_release);
  if (waits) wait_as_asked();
}

void Submission::wait_as_asked() {
  Recorder& state = recorder();
  const TaskRef& task = flight_->task;
  Work& work = *flight_->work;
  Status status;
  work.flush();
  const bool ended = wait_until(state.config.wait_limit, [&] {
    status = work.status();
    return has_ended(status.progress) || status.code != 0;
  });
  if (!ended) give_up_waiting_for(*task);
  if (status.progress == Progress::complete) events.awaited(*flight_);
  flight_->is_awaited = false;
  if (!ended) return;

  state.tracker.poll(Tracker::Depth::heads);
  if (!state.config.sync || status.progress == Progress::failed) return;
  const Status late = status.code != 0 ? status : fetch_late_error(*flight_, state);
  if (late.code == 0) confirm_tasks({&task, 1});
  if (late.is_fault) Wait::faulted(*task->on_stream, "the wait of --sync", late.code);
}

void poll() { recorder().tracker.poll(Tracker::Depth::heads); }

Wait::Wait() : began_(next_id()) {
  ++recorder().waiting_threads;
  if (this_thread().is_exiting) watch_during_exit(true);
}

Wait::~Wait() {
  if (this_thread().is_exiting) watch_during_exit(false);
  if (Recorder* state = PerProcess<Recorder>::peek()) --state->waiting_threads;
}

void Wait::finished(const LiveStream& stream) const {
  host_knows(stream, began_);
  Tracker& tracker = recorder().tracker;
  tracker.poll(Tracker::Depth::heads);
  if (tracker.confirm(stream, began_)) events.wait_succeeded(stream);
}

void Wait::finished(std::span<const TaskRef> tasks) {
  for (const TaskRef& task : tasks) host_knows(*task);
  confirm_tasks(tasks);
}

void Wait::faulted(const LiveStream& stream, std::string_view call, int32_t code,
                   std::span<const TaskRef> awaited) {
  events.wait_failed(stream, awaited, call, code);
}

}  // namespace kautopsy::probe
