#include "torch/blocks.h"

#include <atomic>
#include <utility>

#include "probe/certain_errors.h"
#include "probe/probe.h"
#include "torch/device_faults.h"
#include "torch/device_queue.h"
#include "torch/operator_inspection.h"

namespace kautopsy::pytorch {
namespace {

std::atomic<void (*)()> error_listener;

}  // namespace

void announce_certain_errors(const abi::Call& ended) {
  void (*const listener)() = error_listener.load(std::memory_order_relaxed);
  if (listener == nullptr || ended.site == nullptr || ended.has_thrown) return;
  static thread_local uint64_t announced;
  if (const uint64_t count = probe::certain_errors(); std::exchange(announced, count) != count) listener();
}

}  // namespace kautopsy::pytorch

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

void kautopsy_torch_listen(void (*listener)()) { error_listener = listener; }

// Before a verdict.
void kautopsy_torch_catch_up() {
  probe::guarded([] {
    const probe::OwnWork own_work;
    device_queue().flush();
    report_device_failures({"a wait at the block's end"});
  });
}

// Operators go unseen from now on, so the fates that are still open stay unknown.
void kautopsy_torch_rest() {
  probe::guarded([] { lineage().forget_all(); });
  forget_scaled_step();
}
}
