#include "probe/record/recorder.h"

#include <chrono>

#include "base/environment.h"
#include "probe/threads.h"
#include "store/block_schema.h"
#include "store/violation_schema.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;

// The thread that crashed may hold a lock that the investigation needs.
constexpr auto stuck_after = 5s;

}  // namespace

constinit Events events;

Recorder::Recorder() : config(process_config()), log(config) {
  if (!config.suppressions.rules.empty()) log.keep(config.suppressions);
  if (const auto pids = environment_variable(store::watchers_variable)) log.keep(store::Watchers{*pids});
}

void Recorder::wait_while_investigating() const noexcept {
  while (investigating && !investigation_is_stuck) {
    const uint64_t before = heartbeat;
    if (!wait_until(stuck_after, [&] { return !investigating || heartbeat != before; }))
      investigation_is_stuck = true;
    if (investigating) std::this_thread::sleep_for(200us);
  }
}

}  // namespace kautopsy::probe
