#include "probe/faults/blame.h"

#include <algorithm>
#include <csignal>

#include "probe/memory/memories.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;

bool may_be_running(const Observation& one) {
  const LiveTask& task = *one.flight->task;
  const Progress progress = one.status.progress;
  return task.is_launch() &&
         (progress == Progress::running || (progress == Progress::unknown && !task.open_gate()));
}

// The launch that the parked thread is part of cannot finish, so those that do are innocent.
void let_others_finish(std::vector<Observation>& candidates, std::chrono::nanoseconds limit) {
  wait_until(limit, [&] {
    recorder().show_progress();
    for (Observation& one : candidates) {
      if (one.flight->accepted) one.status = one.flight->work->status();
      if (one.flight->refused) one.status = {Progress::failed};
    }
    std::erase_if(candidates, [](const Observation& one) { return !may_be_running(one); });
    return candidates.size() <= 1;
  });
}

bool lacks_a_buffer(const LiveTask& launch, const std::set<uint64_t>& stack_words) {
  return std::ranges::any_of(launch.arguments, [&](const Argument& argument) {
    const auto memory = memories().find(argument.allocation);
    const auto view = memory && !memory->allocation()->image ? memory->host_view() : std::nullopt;
    return view && !stack_words.contains(view->address + argument.offset);
  });
}

// When all of the driver's threads have faulted, nothing else can finish. An address on the stack may be
// stale and proves nothing, but one that is not there clears its launch.
void clear_by_stack(std::vector<Observation>& candidates, const std::set<uint64_t>& stack_words) {
  if (candidates.size() <= 1 || stack_words.empty()) return;
  std::vector<Observation> left = candidates;
  std::erase_if(left, [&](const Observation& one) { return lacks_a_buffer(*one.flight->task, stack_words); });
  if (!left.empty()) candidates = std::move(left);
}

std::vector<Observation> launches_that_can_be_in(const StoppedCode& code) {
  std::vector<Observation> candidates = recorder().tracker.observe(Tracker::Depth::everything);
  std::erase_if(candidates, [&](const Observation& one) {
    const LiveTask& task = *one.flight->task;
    return !may_be_running(one) || !task.on_stream->on_device->runs_on_host ||
           (!code.kernel.empty() && task.op() != code.kernel);
  });
  let_others_finish(candidates, 250ms);
  clear_by_stack(candidates, code.stack_words);
  let_others_finish(candidates, 3s);
  return candidates;
}

}  // namespace

void assign_blame(const StoppedCode& code, IncidentDraft& draft) {
  if (code.owner == Owner::kernel) {
    draft.cause = Cause::kernel_signal;
    draft.op = code.kernel;
    draft.blame_one_of(launches_that_can_be_in(code));
  }
  if (code.owner == Owner::program && draft.call.empty()) {
    for (const Runtime* runtime : attached_runtimes()) runtime->explain_signal(code.stack, draft);
  }
  const std::vector<Observation> seen = recorder().tracker.observe(Tracker::Depth::everything);
  for (const Observation& one : seen) {
    const LiveTask& task = *one.flight->task;
    // Drivers of devices with their own memory abort the process over a kernel's fault.
    const bool driver_may_abort_for_it = code.owner == Owner::driver && draft.signal == SIGABRT &&
                                         task.is_launch() && !task.on_stream->on_device->runs_on_host &&
                                         !has_ended(one.status.progress) && !task.open_gate();
    if (driver_may_abort_for_it || (code.owner == Owner::unknown && may_be_running(one))) {
      draft.cause = Cause::unplaced_signal;
      draft.suspect(one.flight->task, one.status.progress);
    }
  }
  draft.add_bystanders(seen);
}

}  // namespace kautopsy::probe
