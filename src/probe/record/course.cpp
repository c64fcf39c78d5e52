#include "probe/course.h"

#include "base/environment.h"
#include "probe/record/recorder.h"
#include "store/course_schema.h"

namespace kautopsy::probe {

void record_passes(const Passes& passes) { recorder().log.keep(passes); }

void record_exception(const OperatorException& exception, Needs needs) {
  recorder().log.keep(exception, needs);
}

void record_fatal_exception(std::string text) {
  recorder().log.keep(FatalException{wall_clock_ns(), std::move(text)});
}

void record_dismissal(uint32_t pid) { recorder().log.keep(Dismissal{wall_clock_ns(), pid}); }

void record_orderly_end() {
  Recorder* state = PerProcess<Recorder>::peek();
  if (state == nullptr) return;
  state->log.set(store::Counter::exit_us, elapsed_ns() / 1000);
  state->log.set(store::Counter::exited, 1);
}

}  // namespace kautopsy::probe
