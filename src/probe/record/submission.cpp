// Submission and Wait: the two moments at which the program meets the device.
#include <algorithm>
#include <set>

#include "probe/check/task_order.h"
#include "probe/faults/device_errors.h"
#include "probe/faults/signals.h"
#include "probe/inspect/inspector.h"
#include "probe/memory/captures.h"
#include "probe/memory/snapshot.h"
#include "probe/probe.h"
#include "probe/process/phase.h"
#include "probe/process/threads.h"
#include "probe/record/monitor.h"
#include "probe/record/recorder.h"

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
  recorder().notes.unchecked(task.op(),
                             "it outlasted --wait-limit, so its launches are no longer waited for");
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
      note_healthy_wait(*task->on_stream);
  }
}

}  // namespace

Submission::Submission(FlightRef flight) : flight_(std::move(flight)) {
  Recorder& state = recorder();
  if (state.investigating.load(std::memory_order_relaxed) && this_thread().callback_depth == 0)
    state.wait_while_investigating();
  LiveTask& task = *flight_->task;
  task.stream = task.refer_to(task.on_stream);
  if (task.stack == 0) task.stack = task.refer_to(state.stacks.current());
  const ThreadState& thread = this_thread();
  task.thread = thread.id;
  mark_phase(task);
  task.time_ns = elapsed_ns();
  if (task.is_launch() && task.on_stream->on_device->runs_on_host) {
    keep_handlers_in_front_before_launch(task.time_ns);
    if (!thread.prepared_for_kernels) prepare_thread_for_kernels();
  }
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
  LiveTask& task = *flight_->task;
  const uint64_t period = is_watched ? watch_period() : 0;
  Wants wants;
  if (is_watched && task.is_launch())
    wants = select({task.op(), {}, state.tracker.next_launch(*task.on_stream->runtime), task.step});
  tools_ = wants.tools;
  const auto use = wants.any() && period != 0 ? inspector().learn_use(task) : nullptr;
  if (period != 0 && inspector().changes_stream(task) && use) state.tracker.poll(Tracker::Depth::heads);
  if (use) wait_for_room([] { return inspector().bytes_held(); });
  if (task.is_launch() && !flight_->is_opaque && (state.config.snapshot || flight_->capture_requested))
    task.snapshot = flight_->snapshot = std::make_shared<Snapshot>(*flight_, copies_);
  if (has_turn_ || flight_->snapshot || use) task.time_ns = elapsed_ns();
  task.id = next_id();
  if (!flight_->is_opaque && follows_order()) place_in_order(*flight_);
  state.tracker.add(flight_);
  if (!task.is_launch()) state.tracker.record(flight_->task);
  if (use) {
    inspection_ = inspector().plan(*flight_, use, wants, period);
  } else if (period != 0) {
    inspector().follow(*flight_, period);
  }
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
    if (inspection_) inspector().commit(inspection_, flight_->accepted);
  } catch (const std::exception& error) {
    state->log.lose(error);
  }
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
  if (flight_->capture_requested && status.progress == Progress::complete)
    capture_as_requested(*flight_, true);
  flight_->is_awaited = false;
  if (!ended) return;

  state.tracker.poll(Tracker::Depth::heads);
  if (!state.config.sync || status.progress == Progress::failed) return;
  const Status late = status.code != 0 ? status : fetch_late_error(*flight_, state);
  if (late.code == 0) confirm_tasks({&task, 1});
  if (late.is_fault) Wait::faulted(*task->on_stream, "the wait of --sync", late.code);
}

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
  if (tracker.confirm(stream, began_)) note_healthy_wait(stream);
}

void Wait::finished(std::span<const TaskRef> tasks) {
  for (const TaskRef& task : tasks) host_knows(*task);
  confirm_tasks(tasks);
}

void Wait::faulted(const LiveStream& stream, std::string_view call, int32_t code,
                   std::span<const TaskRef> awaited) {
  judge_failed_wait(stream, awaited, call, code);
}

}  // namespace kautopsy::probe
