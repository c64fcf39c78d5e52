#include "probe/faults/hangs.h"

#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "probe/faults/sampler.h"
#include "probe/incidents.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

// Other work may be what completes a gate, so time passes this much slower while the device is busy.
constexpr int patience_while_busy = 5;

// ROCm and Mesa leave a whole batch submitted until its last task has ended, so any of it may be what runs.
std::vector<Observation> launches_meant_by(const Observation& running) {
  std::vector<Observation> batch{running};
  if (running.status.progress == Progress::submitted) {
    batch = recorder().tracker.observe(Tracker::Depth::everything);
    std::erase_if(batch, [&](const Observation& one) {
      return one.flight->task->stream != running.flight->task->stream ||
             one.status.progress != Progress::submitted || one.flight->task->open_gate();
    });
  }
  std::erase_if(batch, [](const Observation& one) { return !one.flight->task->is_launch(); });
  return batch;
}

}  // namespace

void begin_investigation() {
  while (recorder().investigating.exchange(true) && !recorder().investigation_is_stuck)
    recorder().wait_while_investigating();
}

void end_program() {
  if (environment_variable(supervisor_variable) && recorder().log.folder()) {
    // The supervisor ends all processes at once. If we went first, a script would start its next step.
    recorder().log.set(store::Counter::awaits_end, 1);
    std::this_thread::sleep_for(std::chrono::seconds(1));
  } else {
    say("a launch did not end within the timeout, so the program is ended; `kautopsy show` names it");
  }
  // Exit handlers would wait for the device.
  _exit(exit_status::finding);
}

bool HangWatch::is_running(const Observation& one, bool is_first_in_stream) {
  const LiveTask& task = *one.flight->task;
  const Device& device = *task.on_stream->on_device;
  if (one.status.progress == Progress::running) {
    devices_that_tell_running_.insert(device.id);
    return true;
  }
  // Some drivers go from submitted straight to complete. Those that run on the host compile in that state.
  if (one.status.progress != Progress::submitted || device.runs_on_host ||
      devices_that_tell_running_.contains(device.id)) {
    return false;
  }
  const auto ended = [](const TaskRef& other) { return has_ended(other->progress); };
  return is_first_in_stream && !task.open_gate() && std::ranges::all_of(one.flight->after, ended);
}

void HangWatch::check(std::span<const Observation> unfinished, std::chrono::nanoseconds elapsed) {
  const uint64_t ended_count = recorder().tracker.ended_count();
  bool busy = std::exchange(ended_count_, ended_count) != ended_count;
  bool overdue = false;
  Id previous_stream = 0;
  for (const Observation& one : unfinished) {
    Flight& flight = *one.flight;
    if (!is_running(one, std::exchange(previous_stream, flight.task->stream) != flight.task->stream))
      continue;
    busy = true;
    // It may have started just now, so the first sighting counts for nothing.
    flight.running_for += flight.running_for.count() == 0 ? std::chrono::nanoseconds(1) : elapsed;
    if (flight.running_for > timeout_) overdue = overdue || !launches_meant_by(one).empty();
  }
  if (overdue) report_overdue(unfinished);

  for (const Observation& one : unfinished) {
    Flight& flight = *one.flight;
    if (!flight.task->open_gate()) continue;
    flight.gated_for += busy ? elapsed / patience_while_busy : elapsed;
    if (flight.gated_for <= timeout_ + tick_) continue;
    for (const Observation& other : recorder().tracker.observe(Tracker::Depth::everything)) {
      const TaskRef& task = other.flight->task;
      if (task->is_launch() && task->open_gate() == flight.task->open_gate() && task->open_gate())
        report_open_gate(task);
    }
    // A transfer that nobody waits for holds nobody up.
    if (recorder().waiting_threads > 0 && flight.task->open_gate()) report_open_gate(flight.task);
    flight.gated_for = {};
  }
}

void HangWatch::report_overdue(std::span<const Observation> unfinished) const {
  begin_investigation();
  // A launch that began together with the one that hangs may only be waiting for a free thread.
  std::vector<Observation> candidates;
  for (const Observation& one : unfinished) {
    const auto running_for = one.flight->running_for;
    if (running_for.count() > 0 && running_for + 3 * tick_ > timeout_)
      std::ranges::move(launches_meant_by(one), std::back_inserter(candidates));
  }
  if (candidates.empty()) {
    recorder().investigating = false;
    return;
  }
  std::vector<std::vector<Observation>> findings;
  if (candidates.size() > 1) {
    for (const std::string& kernel : sample_running_kernels()) {
      std::vector<Observation> named;
      std::ranges::copy_if(candidates, std::back_inserter(named),
                           [&](const Observation& one) { return one.flight->task->op() == kernel; });
      if (!named.empty()) findings.push_back(std::move(named));
    }
  }
  if (findings.empty()) findings.push_back(candidates);
  for (const std::vector<Observation>& group : findings) {
    IncidentDraft draft(Cause::timeout);
    draft.timeout_ms = timeout_.count();
    draft.blame_one_of(group);
    draft.add_bystanders(unfinished);
    if (group.size() == 1) events.hanging(*group.front().flight, draft.id);
    draft.keep_with_evidence(CaptureReason::hang);
  }
  end_program();
}

void HangWatch::report_open_gate(const TaskRef& task) const {
  begin_investigation();
  IncidentDraft draft(Cause::open_gate);
  draft.timeout_ms = timeout_.count();
  draft.blame(task);
  draft.gate = draft.refer_to(task->open_gate());
  draft.keep_with_evidence(CaptureReason::hang);
  end_program();
}

}  // namespace kautopsy::probe
