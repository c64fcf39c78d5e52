// The only place that knows every room.
#include "base/printable.h"
#include "model/runtimes.h"
#include "probe/check/listeners.h"
#include "probe/faults/listeners.h"
#include "probe/inspect/inspector.h"
#include "probe/memory/captures.h"
#include "probe/probe.h"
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
    const RuntimeTraits& traits = runtime_named(runtime.api());
    if (process_config().audit && !traits.has_reference && !traits.is_below_frameworks)
      unchecked("", "--audit applies to PyTorch's operators, and not to the launches of " +
                        std::string(runtime.api()));
    mark_exit_when_it_comes();
    events.code_loaded();
    return true;
  } catch (const std::exception& error) {
    say(printable(error.what()) + "; nothing is recorded");
    return false;
  }
}

}  // namespace kautopsy::probe
