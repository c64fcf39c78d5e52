// The only place that knows every room.
#include "base/printable.h"
#include "probe/check/listeners.h"
#include "probe/faults/listeners.h"
#include "probe/inspect/inspector.h"
#include "probe/memory/captures.h"
#include "probe/process/code_owner.h"
#include "probe/record/monitor.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {

namespace {

// Not at the first call, which a fork could interrupt.
[[gnu::constructor]] void add_listeners() {
  add_check_listeners();
  add_capture_listeners();
  add_inspection_listeners();
  add_fault_listeners();
}

}  // namespace

bool attach(const Runtime& runtime) noexcept {
  try {
    if (process_config().output.empty()) return false;
    add_runtime(runtime);
    recorder();
    mark_exit_when_it_comes();
    events.code_loaded();
    return true;
  } catch (const std::exception& error) {
    say(printable(error.what()) + "; nothing is recorded");
    return false;
  }
}

}  // namespace kautopsy::probe
