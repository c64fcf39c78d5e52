#include "probe/record/tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

// Threads that share an in-order stream can reach the driver in another order than they reached us.
constexpr size_t unfinished_to_look_past = 4;
constexpr size_t recent_per_stream = 16;
constexpr size_t ids_per_report = 4096;

void merge_gates(std::vector<TaskRef>& into, const std::vector<TaskRef>& from) {
  for (const TaskRef& gate : from) {
    if (gate->progress != Progress::complete && std::ranges::find(into, gate) == into.end())
      into.push_back(gate);
  }
  // The newest tend to close last. Forgetting an older one costs at most a bounded wait under --sync.
  constexpr ptrdiff_t most = 16;
  if (std::ssize(into) <= most) return;
  std::ranges::sort(into, {}, [](const TaskRef& gate) { return gate->id; });
  into.erase(into.begin(), into.end() - most);
}

// A driver that runs a launch inside the call has already handed out its handle. But one that refuses
// the call may free it again, so it is left alone while the call is young.
bool can_be_asked(const Flight& flight, Tracker::Depth depth, uint64_t now_ns) {
  constexpr uint64_t settled_ns = 200'000'000;
  if (flight.accepted.load(std::memory_order_acquire)) return true;
  return depth != Tracker::Depth::heads && flight.task->is_launch() &&
         now_ns > flight.task->time_ns + settled_ns;
}

}  // namespace

void say_recorded(const Task& task, std::string_view op, const LiveStream* stream) {
  say(fmt::format("recorded {}{} as task {}{}", task.launch ? fmt::format("launch {} ", *task.launch) : "",
                  task.launch ? "(" + printable(op) + ")" : printable(op), task.id,
                  stream != nullptr ? fmt::format(" on stream {}", stream->number) : ""));
}

void Tracker::add(const FlightRef& flight) {
  LiveTask& task = *flight->task;
  for (const TaskRef& other : flight->after) {
    merge_gates(task.gates, other->kind == TaskKind::gate ? std::vector{other} : other->gates);
  }
  const std::lock_guard lock(mutex_);
  StreamState& state = streams_[task.stream];
  if (!state.stream) state.stream = task.on_stream;
  for (auto* gates : {&state.barriers, &state.gates}) {
    std::erase_if(*gates, [](const TaskRef& gate) { return has_ended(gate->progress); });
  }
  merge_gates(task.gates, flight->follows_all ? state.gates : state.barriers);
  state.pass_gates_on(*flight);
  state.in_flight.push_back(flight);
}

void Tracker::StreamState::pass_gates_on(const Flight& flight) {
  merge_gates(gates, flight.task->gates);
  if (stream->in_order || flight.precedes_all) merge_gates(barriers, flight.task->gates);
}

void Tracker::record(const TaskRef& task) {
  std::unique_lock lock(mutex_);
  if (task->recorded) return;
  if (task->is_launch()) {
    task->launch = launch_counts_[task->on_stream->runtime]++;
    log_.set(store::Counter::launches, ++launch_total_);
  }
  log_.append<Task>(*task, task->needs);
  task->recorded = true;
  lock.unlock();
  if (is_verbose()) say_recorded(*task, task->op(), task->on_stream.get());
}

void Tracker::remove(const FlightRef& flight) {
  const std::lock_guard lock(mutex_);
  const auto state = streams_.find(flight->task->stream);
  if (state != streams_.end()) {
    std::erase(state->second.in_flight, flight);
    // What the driver refused holds up nothing.
    if (!flight->task->gates.empty()) {
      state->second.gates.clear();
      state->second.barriers.clear();
      for (const FlightRef& other : state->second.in_flight) state->second.pass_gates_on(*other);
    }
  }
  if (flight->task->recorded) log_.append(ProgressReport{.failed = {flight->task->id}});
}

void Tracker::close(const LiveStream& stream) {
  const std::lock_guard lock(mutex_);
  const auto state = streams_.find(stream.id);
  if (state == streams_.end()) return;
  state->second.closed = true;
  forget_if_done(state->second);
}

// Its launches stay suspects for a late error until some wait on the device has succeeded.
void Tracker::forget_if_done(StreamState& state) {
  if (!state.closed || !state.in_flight.empty()) return;
  StreamState& orphans = orphans_[state.stream->device];
  orphans.older_unconfirmed += state.older_unconfirmed;
  for (const TaskRef& launch : state.recent) {
    if (state.is_unconfirmed(*launch)) orphans.add_recent(launch);
  }
  streams_.erase(Id{state.stream->id});
}

uint64_t Tracker::number_launch(const Runtime& runtime) {
  const std::lock_guard lock(mutex_);
  log_.set(store::Counter::launches, ++launch_total_);
  return launch_counts_[&runtime]++;
}

uint64_t Tracker::next_launch(const Runtime& runtime) {
  const std::lock_guard lock(mutex_);
  return launch_counts_[&runtime];
}

std::vector<Observation> Tracker::observe(Depth depth) {
  std::vector<Id> busy;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, state] : streams_) {
      if (!state.in_flight.empty()) busy.push_back(id);
    }
  }
  std::vector<Observation> seen;
  for (const Id stream : busy) observe_stream(stream, depth, seen);
  return seen;
}

void Tracker::observe_stream(Id stream, Depth depth, std::vector<Observation>& seen) {
  const uint64_t now_ns = elapsed_ns();
  size_t unfinished = 0;
  size_t taken = 0;
  std::vector<FlightRef> batch;
  // In growing batches, so that a poll of the head of a long queue stays cheap.
  for (size_t batch_size = 16;; batch_size *= 4) {
    bool all = depth == Depth::everything;
    batch.clear();
    {
      const std::lock_guard lock(mutex_);
      const auto state = streams_.find(stream);
      if (state == streams_.end()) return;
      const auto& flights = state->second.in_flight;
      all = all || (depth == Depth::runnable && !state->second.stream->in_order);
      for (; taken < flights.size() && (all || batch.size() < batch_size); ++taken)
        batch.push_back(flights[taken]);
    }
    for (FlightRef& flight : batch) {
      const Status status = can_be_asked(*flight, depth, now_ns) ? flight->work->status() : Status{};
      if (!has_ended(status.progress) && ++unfinished > unfinished_to_look_past && !all) return;
      seen.push_back({std::move(flight), status});
    }
    if (all || batch.size() < batch_size) return;
  }
}

std::vector<Observation> Tracker::poll(Depth depth) {
  // A driver may hold its own locks during a callback.
  if (this_thread().callback_depth > 0) return {};
  // Declared before the lock: letting go of a flight calls the driver, which may call the program.
  std::vector<Observation> first;
  std::vector<Observation> seen;
  {
    const std::lock_guard lock(poll_mutex_);
    seen = observe(depth);
    if (std::ranges::any_of(seen, [](const Observation& one) { return one.status.code != 0; })) {
      // The cause may have failed just after we looked at it, or lie deeper in a queue.
      first = std::exchange(seen, observe(Depth::everything));
      events.failures_seen(seen);
    }
    for (auto& [flight, status] : seen) {
      // Read once: a flight that is accepted just now must not be retired without the steps below.
      const bool is_accepted = flight->accepted;
      if (has_ended(status.progress) && !is_accepted) status.progress = Progress::unknown;
      // A driver that runs a launch inside the call has accepted it.
      if (status.progress == Progress::running && !flight->task->recorded) record(flight->task);
      if (is_accepted) events.observed(flight, status.progress, depth != Depth::heads);
    }
    retire(seen);
  }
  events.polled(depth != Depth::heads);
  std::erase_if(seen, [](const Observation& one) { return has_ended(one.status.progress); });
  return seen;
}

void Tracker::retire(std::span<const Observation> seen) {
  if (seen.empty()) return;
  const std::lock_guard lock(mutex_);
  ProgressReport report;
  const auto write_report = [&] {
    if (report.running.size() + report.complete.size() + report.failed.size() > 0)
      log_.append(std::exchange(report, {}));
  };
  for (const auto& [flight, status] : seen) {
    LiveTask& task = *flight->task;
    if (status.progress == Progress::unknown || status.progress == task.progress) continue;
    task.progress = status.progress;
    if (status.progress == Progress::running) report.running.push_back(task.id);
    if (!has_ended(status.progress)) continue;
    (status.progress == Progress::failed ? report.failed : report.complete).push_back(task.id);
    if (report.complete.size() + report.failed.size() >= ids_per_report) write_report();
    ++ended_count_;
    StreamState& state = streams_.at(task.stream);
    if (status.progress == Progress::failed || task.was_cancelled()) state.failure_seen_at = next_id();
    if (task.is_launch()) remember(state, flight->task);
    state.in_flight.erase(std::ranges::find(state.in_flight, flight));
    forget_if_done(state);
  }
  write_report();
}

void Tracker::StreamState::add_recent(const TaskRef& launch) {
  // A late error can only be pinned on a launch that is the last, so only that one keeps its snapshot.
  if (!recent.empty()) recent.back()->snapshot.reset();
  if (!is_unconfirmed(*launch)) launch->snapshot.reset();
  recent.push_back(launch);
  if (recent.size() <= recent_per_stream) return;
  older_unconfirmed += is_unconfirmed(*recent.front()) ? 1 : 0;
  recent.pop_front();
}

void Tracker::remember(StreamState& state, const TaskRef& launch) {
  state.add_recent(launch);
  recent_.push_back(launch);
  if (recent_.size() > launches_shown_before) recent_.pop_front();
}

bool Tracker::confirm(const LiveStream& stream, Id before) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(stream.id);
  if (found == streams_.end()) return false;
  StreamState& state = found->second;
  state.confirmed_before = std::max(state.confirmed_before, before);
  if (!state.recent.empty()) {
    if (!state.is_unconfirmed(*state.recent.front())) state.older_unconfirmed = 0;
    if (!state.is_unconfirmed(*state.recent.back())) state.recent.back()->snapshot.reset();
  }
  if (state.has_unreported_failure()) {
    state.failure_reported_at = state.failure_seen_at;
    return false;
  }
  orphans_.erase(stream.device);
  return true;
}

std::pair<std::vector<TaskRef>, uint64_t> Tracker::unconfirmed(const Device& device) {
  const std::lock_guard lock(mutex_);
  std::vector<TaskRef> launches;
  uint64_t older = 0;
  const auto collect = [&](const StreamState& state) {
    older += state.older_unconfirmed;
    for (const TaskRef& task : state.recent) {
      if (state.is_unconfirmed(*task)) launches.push_back(task);
    }
    for (const FlightRef& flight : state.in_flight) {
      const TaskRef& task = flight->task;
      if (task->recorded && state.is_unconfirmed(*task) && !task->open_gate()) launches.push_back(task);
    }
  };
  collect(orphans_[device.id]);
  for (const auto& [id, state] : streams_) {
    if (state.stream->device == device.id) collect(state);
  }
  const uint64_t count = older + launches.size();
  return {std::move(launches), count};
}

std::vector<TaskRef> Tracker::known_tasks() {
  const std::lock_guard lock(mutex_);
  std::vector<TaskRef> tasks(recent_.begin(), recent_.end());
  for (const auto& [id, state] : streams_) {
    tasks.insert(tasks.end(), state.recent.begin(), state.recent.end());
    for (const FlightRef& flight : state.in_flight) tasks.push_back(flight->task);
  }
  return tasks;
}

bool Tracker::follows_failure(const LiveTask& task) {
  const std::lock_guard lock(mutex_);
  const auto state = streams_.find(task.stream);
  return state != streams_.end() && task.id < state->second.failure_seen_at;
}

bool Tracker::take_unreported_failure(const LiveStream& stream) {
  const std::lock_guard lock(mutex_);
  const auto state = streams_.find(stream.id);
  if (state == streams_.end() || !state->second.has_unreported_failure()) return false;
  state->second.failure_reported_at = state->second.failure_seen_at;
  return true;
}

bool Tracker::is_idle(const LiveStream& stream) {
  const std::lock_guard lock(mutex_);
  const auto state = streams_.find(stream.id);
  return state == streams_.end() || state->second.in_flight.empty();
}

std::shared_ptr<Snapshot> Tracker::snapshot_of(const LiveTask& task) {
  const std::lock_guard lock(mutex_);
  return task.snapshot;
}

}  // namespace kautopsy::probe
