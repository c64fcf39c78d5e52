// What adapters write, and the marks that every task gets.
#include "probe/probe.h"
#include "probe/process/phase.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "probe/threads.h"
#include "store/operator_schema.h"

namespace kautopsy::probe {

void stamp(Task& task, bool runs_on_host) {
  const Recorder& state = recorder();
  const ThreadState& thread = this_thread();
  if (state.investigating.load(std::memory_order_relaxed) && thread.callback_depth == 0)
    state.wait_while_investigating();
  task.thread = thread.id;
  task.time_ns = elapsed_ns();
  task.range.clear();
  mark_phase(task);
  if (!runs_on_host) return;
  events.launching_on_host(task.time_ns);
  if (!thread.prepared_for_kernels) prepare_thread_for_kernels();
}

uint64_t next_launch(const Runtime& runtime) { return recorder().tracker.next_launch(runtime); }

void record_launch(const TaskRef& launch) { recorder().tracker.record(launch); }

void number_launch(const Runtime& runtime, Task& launch) {
  launch.id = next_id();
  launch.launch = recorder().tracker.number_launch(runtime);
}

void record_launch(const Task& launch, Needs needs, Progress progress) {
  Log& log = recorder().log;
  log.append(launch, needs);
  record_progress(launch.id, progress);
  if (launch.collective) {
    log.append(JoinedCollective{launch}, needs);
    log.set(store::Counter::has_collectives, 1);
  }
  if (is_verbose()) say_recorded(launch, launch.name, nullptr);
}

void record_progress(Id launch, Progress progress) {
  recorder().log.append(SingleProgress{progress == Progress::running ? launch : 0,
                                       progress == Progress::complete ? launch : 0,
                                       progress == Progress::failed ? launch : 0});
}

void record_release(Id allocation) { recorder().log.append(Release{allocation}); }

void record_inspection(const Inspection& inspection, Needs needs) {
  recorder().log.add_inspection(inspection, needs);
}

void count_open_inspections(int change) { recorder().log.count_open_inspections(change); }

void record_evidence(const Evidence& evidence) { recorder().log.keep(evidence); }

void record_fault(const ReportedFault& fault) { recorder().log.keep(fault); }

void record_whereabouts(const Whereabouts& whereabouts, Needs needs) {
  recorder().log.keep(whereabouts, needs);
}

void record_rank(uint32_t rank) { recorder().log.assume_rank(rank); }

const std::optional<store::ProcessFolder>& process_folder() { return recorder().log.folder(); }

void note(const Runtime& runtime, const FailedCall& failure) {
  recorder().notes.failed(runtime, failure, current_stack());
}

void unchecked(std::string op, std::string reason) {
  recorder().notes.unchecked(std::move(op), std::move(reason));
}

std::optional<uint32_t> new_repeat_counter() { return recorder().notes.new_counter(); }

uint64_t count_repeat(uint32_t counter) { return recorder().notes.count(counter); }

}  // namespace kautopsy::probe
