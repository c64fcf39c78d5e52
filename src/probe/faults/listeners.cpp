#include "probe/faults/listeners.h"

#include "probe/faults/crashes.h"
#include "probe/faults/device_errors.h"
#include "probe/faults/hangs.h"
#include "probe/faults/signals.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {

void watch_for_crashes() {
  recorder();
  start_crash_investigator();
  keep_handlers_in_front();
}

void add_fault_listeners() {
  events.stream_opening.add(watch_for_crashes);
  // Compilers install handlers of their own.
  events.code_loaded.add(keep_handlers_in_front);
  events.launching_on_host.add(keep_handlers_in_front_before_launch);
  events.gate_failed.add(note_benign_failure);
  events.failures_seen.add(judge_failures);
  events.wait_succeeded.add(note_healthy_wait);
  events.wait_failed.add(judge_failed_wait);
  events.tick.add([](Observations unfinished, std::chrono::nanoseconds elapsed) {
    if (!unfinished.empty()) keep_handlers_in_front();
    if (recorder().config.timeout && !recorder().investigating)
      PerProcess<HangWatch>::get().check(unfinished, elapsed);
    review_last_signal(false);
  });
  events.exiting.add([] {
    recorder().wait_while_investigating();
    review_last_signal(true);
  });
}

}  // namespace kautopsy::probe
