#include "probe/record/inline_launches.h"

#include "probe/faults/signals.h"
#include "probe/process/phase.h"
#include "probe/process/threads.h"
#include "probe/record/recorder.h"
#include "probe/record/switches.h"
#include "store/call_schema.h"

namespace kautopsy::probe {

void stamp_launch(const Runtime& runtime, Task& launch) {
  Recorder& state = recorder();
  if (state.investigating.load(std::memory_order_relaxed)) state.wait_while_investigating();
  const ThreadState& thread = this_thread();
  launch.id = next_id();
  launch.launch = state.tracker.number_launch(runtime);
  launch.thread = thread.id;
  launch.time_ns = elapsed_ns();
  launch.range.clear();
  mark_phase(launch);
  keep_handlers_in_front_before_launch(launch.time_ns);
  if (!thread.prepared_for_kernels) prepare_thread_for_kernels();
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

void record_inspection(const Inspection& inspection, Needs needs) {
  recorder().log.add_inspection(inspection, needs);
}

void count_open_inspections(int change) { recorder().log.count_open_inspections(change); }

void record_evidence(const Evidence& evidence) { recorder().log.keep(evidence); }

void record_whereabouts(const Whereabouts& whereabouts, Needs needs) {
  recorder().log.keep(whereabouts, needs);
}

void record_rank(uint32_t rank) { recorder().log.assume_rank(rank); }

}  // namespace kautopsy::probe
