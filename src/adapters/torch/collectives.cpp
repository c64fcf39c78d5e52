#include "torch/collectives.h"

#include <fmt/core.h>

#include <deque>
#include <future>
#include <map>
#include <ranges>

#include "base/environment.h"
#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/runtime.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_followed = 4096;
// The name of the group that has all ranks.
constexpr std::string_view world = "0";

struct Followed {
  probe::TaskRef launch;
  std::shared_ptr<void> work;
  std::chrono::nanoseconds since;
  DeviceStream* stream;
  uint64_t position;
};

struct Groups {
  std::mutex mutex;
  std::map<std::string, uint64_t> counts;
  std::map<std::string, probe::TaskRef> last;
  std::deque<Followed> followed;
  void* python_thread = nullptr;
  std::chrono::nanoseconds now{0};  // as the monitor counts
  std::chrono::nanoseconds next_note = std::chrono::nanoseconds::max();
};

using AllGroups = probe::PerProcess<Groups>;

// Only where every member must give the same.
std::string payload_of(const abi::Call& call) {
  const std::string& name = call.facts->name;
  const bool is_uniform = name == "c10d::allreduce_" || name == "c10d::broadcast_" ||
                          name == "c10d::reduce_" || name.ends_with("gather_base_") ||
                          name.ends_with("scatter_base_");
  if (!is_uniform || call.tensor_count == 0 || call.tensors->sight != abi::Sight::plain) return "";
  return fmt::format("{} x {}", call.tensors->count, name_of(dtype_of(call.tensors->dtype)));
}

// A thread that never lets go of Python's lock is not running Python, so its frames hold still.
probe::Ref<Stack> place_of(void* python_thread) {
  const auto promise = std::make_shared<std::promise<probe::Ref<Stack>>>();
  auto answer = promise->get_future();
  probe::start_probe_thread("kautopsy-stack",
                            [=] { promise->set_value(python_stack(python_thread, false)); });
  return answer.wait_for(500ms) == std::future_status::ready ? answer.get()
                                                             : python_stack(python_thread, true);
}

void note_whereabouts(Groups& groups) {
  std::unique_lock lock(groups.mutex);
  Whereabouts whereabouts{.time_ns = wall_clock_ns()};
  std::vector<store::DefinitionRef> needs;
  for (const probe::TaskRef& launch : groups.last | std::views::values)
    whereabouts.last_collectives.push_back(needs.emplace_back(launch)->key());
  void* python_thread = groups.python_thread;
  lock.unlock();
  if (const auto stack = place_of(python_thread)) whereabouts.stack = needs.emplace_back(stack)->key();
  probe::record_whereabouts(whereabouts, needs);
}

}  // namespace

std::optional<Collective> join_collective(const abi::Call& call) {
  Groups& groups = AllGroups::get();
  const std::string& name = call.facts->name;
  if (call.group.name == nullptr || name == "c10d::send" || name.starts_with("c10d::recv"))
    return std::nullopt;
  const std::lock_guard lock(groups.mutex);
  const uint64_t sequence = groups.counts[call.group.name]++;
  if (sequence == 0 && call.group.name == world) probe::record_rank(call.group.member);
  return Collective{call.group.name, sequence, call.group.member, call.group.size, payload_of(call)};
}

void follow_collective(const probe::TaskRef& launch, const abi::Call& call, DeviceStream* stream,
                       uint64_t position) {
  std::shared_ptr<void> work =
      call.work != nullptr ? std::shared_ptr<void>(call.work, services().release_work) : nullptr;
  const auto timeout = probe::process_config().timeout;
  if (!timeout) return;
  Groups& groups = AllGroups::get();
  const std::lock_guard lock(groups.mutex);
  if (const auto& place = launch->collective) groups.last[place->group] = launch;
  if (call.python_thread != nullptr && call.site != nullptr) groups.python_thread = call.python_thread;
  groups.next_note = groups.now + *timeout / 2;
  // gloo tells of the end of a send or a receive only to the one who waits for it.
  if (work && launch->collective && groups.followed.size() < max_followed)
    groups.followed.push_back({launch, std::move(work), groups.now, stream, position});
}

bool has_collectives() { return AllGroups::peek() != nullptr; }

void watch_collectives(std::chrono::nanoseconds elapsed) {
  Groups* groups = AllGroups::peek();
  const auto timeout = probe::process_config().timeout;
  if (groups == nullptr || !timeout) return;
  std::unique_lock lock(groups->mutex);
  const auto now = groups->now += elapsed;
  const bool is_idle = now > groups->next_note;
  if (is_idle) groups->next_note = std::chrono::nanoseconds::max();
  while (!groups->followed.empty()) {
    const Followed oldest = groups->followed.front();
    if (oldest.stream != nullptr && oldest.stream->is_awaited() &&
        !oldest.stream->has_reached(oldest.position)) {
      for (Followed& queued : groups->followed) queued.since = now;
      break;
    }
    lock.unlock();
    if (!services().work_is_done(oldest.work.get())) {
      if (now - oldest.since <= *timeout) break;
      probe::begin_investigation();
      probe::IncidentDraft draft(Cause::stuck_collective);
      draft.timeout_ms = timeout->count();
      draft.blame(oldest.launch);
      probe::record_evidence({.incident = draft.keep(), .is_final = true});
      probe::end_program();
    }
    lock.lock();
    groups->followed.pop_front();
  }
  if (lock.owns_lock()) lock.unlock();
  if (is_idle) note_whereabouts(*groups);
}

}  // namespace kautopsy::pytorch
