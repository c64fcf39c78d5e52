#include "cuda/faults.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "cuda/contexts.h"
#include "cuda/hooks.h"
#include "cuda/streams.h"
#include "probe/incidents.h"
#include "probe/threads.h"

namespace kautopsy::cuda {
namespace {

using namespace std::chrono_literals;

constexpr auto sentinel_tick = 10ms;
// A thread that has been told of a fault may end the process, so it waits for one that is judging it.
constexpr auto judging_patience = 5s;
constexpr auto patience_at_exit = 1s;

struct Judging {
  std::atomic<bool> is_under_way = false;
  bool has_reported = false;
  std::atomic<bool> is_exiting = false;
};

class JudgingTurn {
 public:
  JudgingTurn()
      : state(probe::PerProcess<Judging>::get()),
        is_taken(probe::wait_until(judging_patience, [this] { return !state.is_under_way.exchange(true); })) {
  }
  JudgingTurn(const JudgingTurn&) = delete;
  JudgingTurn& operator=(const JudgingTurn&) = delete;
  ~JudgingTurn() {
    if (is_taken) state.is_under_way = false;
  }

  Judging& state;
  const bool is_taken;
};

CUresult error_of(const Context& context) {
  const RelaxedCapture relaxed;
  const CurrentContext current(context.handle);
  // The program may destroy any stream of its own meanwhile, or begin to capture it.
  return current.result() != CUDA_SUCCESS
             ? current.result()
             : driver().cuStreamQuery(CU_STREAM_PER_THREAD);  // NOLINT(performance-no-int-to-ptr)
}

std::vector<ContextRef> failed_contexts(CUresult& error) {
  std::vector<ContextRef> failed;
  const std::vector<ContextRef> healthy = healthy_contexts();
  if (const std::unique_lock no_destruction(context_lives(), std::try_to_lock); no_destruction) {
    for (const ContextRef& context : healthy) {
      const CUresult own = context->health == Health::well ? error_of(*context) : CUDA_SUCCESS;
      if (!is_sticky(own)) continue;
      if (error == CUDA_SUCCESS) error = own;
      failed.push_back(context);
    }
  }
  // The call that failed was most likely about the current one.
  CUcontext current = nullptr;
  if (failed.empty() && error != CUDA_SUCCESS && driver().cuCtxGetCurrent(&current) == CUDA_SUCCESS) {
    std::ranges::copy_if(healthy, std::back_inserter(failed),
                         [&](const ContextRef& context) { return context->handle == current; });
  }
  return failed;
}

// Without an error, it only looks for one.
void judge(std::string_view call, CUresult error) {
  const JudgingTurn turn;
  if (!turn.is_taken || (turn.state.is_exiting && probe::this_thread().belongs_to_probe)) return;
  const std::vector<ContextRef> failed = failed_contexts(error);
  if (failed.empty() && (error == CUDA_SUCCESS || turn.state.has_reported)) return;
  turn.state.has_reported = true;
  std::vector<Id> devices;
  for (const ContextRef& context : failed) {
    context->health = Health::failing;
    devices.push_back(context->device->id);
  }
  guarded([&] { probe::judge_stopped_devices(runtime(), devices, call, error); });
  for (const ContextRef& context : failed) context->health = Health::gone;
  probe::poll();
}

bool is_any_busy(std::span<const ContextRef> contexts) {
  return std::ranges::any_of(contexts, [](const ContextRef& context) { return has_work(*context); });
}

// Not on the probe's monitor: the driver can block this thread behind a call that waits for a hung kernel.
struct Sentinel {
  Sentinel() {
    probe::start_probe_thread("kautopsy-cuda", [] {
      while (!probe::PerProcess<Judging>::get().is_exiting) {
        std::this_thread::sleep_for(sentinel_tick);
        if (is_any_stream_stalled()) look_for_faults();
      }
    });
    // It runs before the handlers with which the driver and the runtime shut down, since they are older.
    static_cast<void>(std::atexit([] {
      if (probe::PerProcess<Sentinel>::peek() == nullptr) return;
      probe::PerProcess<Judging>::get().is_exiting = true;
      if (probe::this_thread().runtime_depth != 0) return;
      guarded([] {
        const std::vector<ContextRef> contexts = healthy_contexts();
        let_work_finish(contexts, patience_at_exit);
        if (is_any_busy(contexts))
          probe::unchecked("", "a device had not finished its work when the program ended");
      });
    }));
  }
};

}  // namespace

void note_error(const char* call, CUresult result) noexcept {
  if (is_sticky(result)) guarded([&] { judge(call, result); });
}

void look_for_faults() noexcept {
  guarded([] { judge("", CUDA_SUCCESS); });
}

void let_work_finish(std::span<const ContextRef> contexts, std::chrono::nanoseconds limit) {
  probe::wait_until(limit, [&] {
    look_for_faults();
    return !is_any_busy(contexts);
  });
  probe::poll();
}

void watch_for_faults() { probe::PerProcess<Sentinel>::get(); }

}  // namespace kautopsy::cuda
