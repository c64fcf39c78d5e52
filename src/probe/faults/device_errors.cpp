#include "probe/faults/device_errors.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "probe/incidents.h"
#include "probe/record/notes.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

constexpr uint32_t max_faults = 100;

class Faults {
 public:
  // A dead device fails everything from then on. That is one finding, until something succeeds again.
  bool is_news(Id device) {
    const std::lock_guard lock(mutex_);
    return dead_devices_.insert(device).second;
  }

  void revive(Id device) {
    const std::lock_guard lock(mutex_);
    dead_devices_.erase(device);
  }

  std::atomic<uint32_t> count = 0;
  // Drivers pass such a failure on along dependencies of their own, such as the last writer of a buffer.
  std::atomic<bool> has_benign_failure = false;

 private:
  Mutex mutex_;
  std::set<Id> dead_devices_;
};

Faults& faults() { return PerProcess<Faults>::get(); }

void report(IncidentDraft& draft, const Runtime& runtime, int32_t code) {
  if (++faults().count > max_faults) {
    unchecked("", "device faults after the first 100 were not recorded");
    return;
  }
  draft.error_code = code;
  draft.error_name = runtime.error_name(code);
  draft.keep_with_evidence(CaptureReason::fault);
}

// The device has failed, and no launch's own status says why.
void report_late_error(const LiveStream& stream, std::string_view call, int32_t code,
                       const TaskRef& failed_task) {
  const auto [launches, count] = recorder().tracker.unconfirmed(*stream.on_device);
  if (launches.empty() || !faults().is_news(stream.device)) return;
  IncidentDraft draft(Cause::later_call);
  draft.call = call;
  if (!this_thread().belongs_to_probe && !failed_task) draft.stack = draft.refer_to(current_stack());
  std::vector<Suspect> suspects;
  // A failed transfer may have been at fault itself.
  if (failed_task) suspects.push_back({failed_task, Progress::failed});
  for (const TaskRef& launch : launches) suspects.push_back({launch, launch->progress});
  draft.accuse(suspects, count - launches.size());
  report(draft, *stream.runtime, code);
}

// The failed tasks that could have started: all that they waited for had completed.
std::vector<Observation> first_failures(std::span<const Observation> seen) {
  std::unordered_map<Id, Progress> fresh;
  for (const auto& [flight, status] : seen) fresh.emplace(flight->task->id, status.progress);
  const auto completed = [&](const TaskRef& task) {
    const auto known = fresh.find(task->id);
    return (known != fresh.end() ? known->second : task->progress.load()) == Progress::complete;
  };
  struct Earlier {
    bool all_completed;
    bool barriers_completed = true;
  };
  std::map<Id, Earlier> streams;
  std::vector<Observation> first;
  for (const Observation& one : seen) {
    const Flight& flight = *one.flight;
    const LiveTask& task = *flight.task;
    if (!flight.accepted) continue;
    const bool in_order = task.on_stream->in_order;
    Earlier& earlier =
        streams.try_emplace(task.stream, Earlier{!recorder().tracker.follows_failure(task)}).first->second;
    const bool had_its_turn =
        in_order || flight.follows_all ? earlier.all_completed : earlier.barriers_completed;
    const bool is_new = one.status.progress == Progress::failed && !one.flight->judged.exchange(true);
    if (is_new && had_its_turn && std::ranges::all_of(flight.after, completed) &&
        std::ranges::all_of(task.gates, completed)) {
      first.push_back(one);
    }
    const bool done = one.status.progress == Progress::complete;
    earlier.all_completed = done && (in_order || earlier.all_completed);
    if (flight.precedes_all) earlier.barriers_completed = done;
  }
  return first;
}

}  // namespace

void judge_failures(std::span<const Observation> seen) {
  struct Failures {
    std::vector<Observation> launches;
    std::vector<Observation> others;
  };
  std::map<Id, Failures> by_device;
  for (const Observation& one : first_failures(seen)) {
    const LiveTask& task = *one.flight->task;
    if (one.status.is_fault && (!one.status.may_be_inherited || !faults().has_benign_failure)) {
      Failures& failures = by_device[task.on_stream->device];
      (task.is_launch() ? failures.launches : failures.others).push_back(one);
      continue;
    }
    note_benign_failure();
    recorder().notes.failed(*task.on_stream->runtime,
                            {.call = "a task", .code = one.status.code, .op = task.op()},
                            task.needed<Defined<Stack>>(task.stack));
  }
  for (const auto& [device, failures] : by_device) {
    const auto& [flight, status] =
        failures.launches.empty() ? failures.others.front() : failures.launches.front();
    const LiveStream& stream = *flight->task->on_stream;
    if (failures.launches.empty()) {
      report_late_error(stream, flight->task->name, status.code, flight->task);
    } else if (faults().is_news(device)) {
      IncidentDraft draft(Cause::task_status);
      draft.blame_one_of(failures.launches);
      report(draft, *stream.runtime, status.code);
    }
  }
}

void judge_failed_wait(const LiveStream& stream, std::span<const TaskRef> awaited, std::string_view call,
                       int32_t code) {
  Tracker& tracker = recorder().tracker;
  tracker.poll(Tracker::Depth::everything);
  // A task that failed has been judged by its own status, and explains the wait.
  const auto has_failed = [](const TaskRef& task) {
    return task->progress == Progress::failed || task->was_cancelled();
  };
  if (tracker.take_unreported_failure(stream) || std::ranges::any_of(awaited, has_failed)) return;
  report_late_error(stream, call, code, nullptr);
}

void judge_stopped_devices(const Runtime& runtime, std::span<const Id> devices, std::string_view call,
                           int32_t code) {
  std::vector<Observation> running = recorder().tracker.observe(Tracker::Depth::everything);
  std::erase_if(running, [&](const Observation& one) {
    return std::ranges::count(devices, one.flight->task->on_stream->device) == 0;
  });
  // The device may have begun a task whose call has not returned yet.
  for (auto& [flight, status] : running) status = flight->work->status();
  std::erase_if(running, [](const Observation& one) { return one.status.progress != Progress::running; });
  IncidentDraft draft(call.empty() ? Cause::task_status : Cause::later_call);
  draft.api = runtime.api();
  draft.call = call;
  if (!call.empty()) draft.stack = draft.refer_to(current_stack());
  draft.blame_one_of(running);
  report(draft, runtime, code);
}

void note_benign_failure() { faults().has_benign_failure = true; }

void note_healthy_wait(const LiveStream& stream) {
  if (Faults* known = PerProcess<Faults>::peek()) known->revive(stream.device);
}

}  // namespace kautopsy::probe
