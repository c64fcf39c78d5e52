#include "torch/collectives.h"

#include <fmt/core.h>

#include <deque>
#include <future>
#include <list>
#include <map>
#include <ranges>

#include "base/environment.h"
#include "model/exchanges.h"
#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/device/streams.h"
#include "torch/runtime.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {

struct Followed {
  probe::TaskRef launch;
  std::shared_ptr<void> work;
  std::chrono::nanoseconds since;
  DeviceStream* stream;
  uint64_t position;
};

namespace {

using namespace std::chrono_literals;

constexpr size_t max_followed = 4096;
// The name of the group that has all ranks.
constexpr std::string_view world = "0";

struct Groups {
  std::mutex mutex;
  std::map<std::pair<std::string, bool>, uint64_t> counts;  // by group, and by whether they are pairwise
  std::map<std::string, probe::TaskRef> last;
  std::deque<Followed> followed;
  std::map<const void*, Followed> by_work;
  // Sends and receives for which the host waits, and those for which a stream waits at their position.
  std::list<Followed> holding_host;
  std::deque<Followed> holding_streams;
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

void forget_released_streams(Groups& groups) {
  std::erase_if(groups.holding_streams,
                [](const Followed& one) { return one.stream->has_reached(one.position); });
}

void note_whereabouts(Groups& groups, std::chrono::nanoseconds timeout) {
  std::unique_lock lock(groups.mutex);
  Whereabouts whereabouts{.time_ns = wall_clock_ns()};
  std::vector<store::DefinitionRef> needs;
  for (const probe::TaskRef& launch : groups.last | std::views::values) needs.emplace_back(launch);
  for (const Followed& one : groups.holding_host) needs.emplace_back(one.launch);
  forget_released_streams(groups);
  if (!groups.holding_streams.empty()) needs.emplace_back(groups.holding_streams.front().launch);
  for (const store::DefinitionRef& launch : needs) whereabouts.last_collectives.push_back(launch->key());
  // A wait may end, and the note must not outlast it for long.
  if (needs.size() > groups.last.size()) groups.next_note = groups.now + timeout / 4;
  void* python_thread = groups.python_thread;
  lock.unlock();
  if (const auto stack = place_of(python_thread)) whereabouts.stack = needs.emplace_back(stack)->key();
  probe::record_whereabouts(whereabouts, needs);
}

bool is_queued(const Followed& one) {
  return one.stream != nullptr && one.stream->is_awaited() && !one.stream->has_reached(one.position);
}

void end_over(const probe::TaskRef& launch, std::chrono::milliseconds timeout) {
  probe::begin_investigation();
  probe::IncidentDraft draft(Cause::stuck_collective);
  draft.timeout_ms = timeout.count();
  draft.blame(launch);
  probe::record_evidence({.incident = draft.keep(), .is_final = true});
  probe::end_program();
}

}  // namespace

struct WorkWait {
  probe::TaskRef launch;
  std::optional<std::list<Followed>::iterator> holding_host;
  DeviceStream* stream = nullptr;
  bool is_fenced = false;
};

void join_job(uint32_t rank, void* python_thread) {
  const auto timeout = probe::process_config().timeout;
  if (!timeout) return;
  probe::record_rank(rank);
  Groups& groups = AllGroups::get();
  const std::lock_guard lock(groups.mutex);
  groups.python_thread = python_thread;
  groups.next_note = groups.now + *timeout / 2;
}

std::optional<Collective> join_collective(const abi::Call& call) {
  Groups& groups = AllGroups::get();
  if (call.group.name == nullptr) return std::nullopt;
  const std::lock_guard lock(groups.mutex);
  const uint64_t sequence = groups.counts[{call.group.name, is_pairwise(call.facts->name)}]++;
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
  const auto& place = launch->collective;
  const bool is_of_all = place && !is_pairwise(launch->name);
  if (is_of_all) groups.last[place->group] = launch;
  if (call.python_thread != nullptr && call.site != nullptr) groups.python_thread = call.python_thread;
  groups.next_note = groups.now + *timeout / 2;
  if (!work || !place) return;
  const Followed followed{launch, std::move(work), groups.now, stream, position};
  // gloo tells of the end of a send or a receive only to the one who waits for it.
  if (is_of_all && groups.followed.size() < max_followed) groups.followed.push_back(followed);
  if (groups.by_work.size() >= max_followed)
    std::erase_if(groups.by_work,
                  [](const auto& entry) { return services().work_is_done(entry.second.work.get()); });
  if (groups.by_work.size() < max_followed) groups.by_work.insert_or_assign(call.work, followed);
}

WorkWait* begin_wait(const void* work, bool holds_program) {
  Groups* groups = AllGroups::peek();
  const auto timeout = probe::process_config().timeout;
  if (groups == nullptr || !timeout) return nullptr;
  std::unique_lock lock(groups->mutex);
  auto known = groups->by_work.extract(work);
  if (!known) return nullptr;
  Followed& followed = known.mapped();
  auto wait = std::make_unique<WorkWait>(followed.launch);
  followed.since = groups->now;
  groups->next_note = groups->now + *timeout / 2;
  if (holds_program && is_pairwise(followed.launch->name))
    wait->holding_host = groups->holding_host.insert(groups->holding_host.end(), followed);
  lock.unlock();
  // NCCL and HCCL return at once, and make the current stream wait instead.
  const probe::OwnWork own_work;
  if (followed.stream != nullptr) wait->stream = current_stream(followed.stream->stream().device);
  if (wait->stream != nullptr) wait->is_fenced = wait->stream->open(true);
  return wait.release();
}

void end_wait(WorkWait* wait) {
  const std::unique_ptr<WorkWait> ended(wait);
  Groups* groups = AllGroups::peek();
  if (!ended || groups == nullptr) return;
  if (wait->stream != nullptr) {
    const probe::OwnWork own_work;
    wait->stream->add(wait->launch, wait->is_fenced);
    wait->stream->close(true);
  }
  if (!is_pairwise(wait->launch->name)) return;
  const std::lock_guard lock(groups->mutex);
  if (const auto place = wait->holding_host) groups->holding_host.erase(*place);
  forget_released_streams(*groups);
  if (wait->stream != nullptr && groups->holding_streams.size() < max_followed)
    groups->holding_streams.push_back(
        {wait->launch, nullptr, groups->now, wait->stream, wait->stream->position()});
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
  for (Followed& awaited : groups->holding_host) {
    if (is_queued(awaited)) awaited.since = now;
    if (now - awaited.since > *timeout) end_over(awaited.launch, *timeout);
  }
  while (!groups->followed.empty()) {
    const Followed oldest = groups->followed.front();
    if (is_queued(oldest)) {
      for (Followed& queued : groups->followed) queued.since = now;
      break;
    }
    lock.unlock();
    if (!services().work_is_done(oldest.work.get())) {
      if (now - oldest.since <= *timeout) break;
      end_over(oldest.launch, *timeout);
    }
    lock.lock();
    groups->followed.pop_front();
  }
  if (lock.owns_lock()) lock.unlock();
  if (is_idle) note_whereabouts(*groups, *timeout);
}

}  // namespace kautopsy::pytorch
