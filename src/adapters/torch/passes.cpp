#include "torch/passes.h"

#include "probe/course.h"

namespace kautopsy::pytorch {
namespace {

// These outlive a fork, as the step does.
std::atomic<bool> has_other_steps;
std::atomic<uint64_t> passes_begun;

thread_local bool was_in_pass;

struct PassesAnnouncement {
  PassesAnnouncement() { probe::record_passes({}); }
};

}  // namespace

bool count_passes(const Site* site) {
  if (has_other_steps.load(std::memory_order_relaxed)) return false;
  if (probe::has_own_steps()) {
    stop_counting_passes();
    return false;
  }
  // Choosing a token lies between two passes, and belongs to the first.
  const bool is_in_pass = site != nullptr && site->is_in_pass;
  const bool enters = !std::exchange(was_in_pass, is_in_pass) && is_in_pass;
  // A block's first pass is its step 0, which has begun already.
  if (enters && probe::have_steps_restarted() && passes_begun != 0) --passes_begun;
  const uint64_t step = enters ? passes_begun++ : 0;
  if (step != 0) {
    has_counted_passes = true;
    probe::suggest_step(step);
  }
  if (has_counted_passes) probe::PerProcess<PassesAnnouncement>::get();
  return step != 0;
}

void stop_counting_passes() {
  has_other_steps = true;
  if (!has_counted_passes.exchange(false)) return;
  probe::suggest_step(0);
  probe::record_passes({probe::next_id()});
  if (!probe::current_watch().selection.steps.empty())
    probe::unchecked("", "--steps chose among the passes of generate(), until the program's own steps began");
}

}  // namespace kautopsy::pytorch
