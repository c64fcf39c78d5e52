#include "probe/inspect/write_queue.h"

#include <algorithm>
#include <set>

namespace kautopsy::probe {
namespace {

constexpr size_t max_waiting_writes = 1 << 16;

ValueOriginRef likeliest_origin(const Provenance& provenance, Range range, Special value) {
  ValueOriginRef likeliest;
  provenance.for_each(range, value, [&](Range, const ValueOriginRef& origin) {
    if (!likeliest || origin->error != 0 || likeliest->source == Source::unwritten) likeliest = origin;
  });
  return likeliest;
}

void change_origins(const Write& write) {
  Provenance& to = write.to->provenance;
  if (write.from && write.ranges.size() == 1 && write.ranges.front().size() == write.source.size()) {
    to.copy(write.from->provenance, write.source, write.ranges.front().begin);
    return;
  }
  for (const Special value : specials) {
    const ValueOriginRef origin =
        write.from ? likeliest_origin(write.from->provenance, write.source, value) : write.origin;
    for (const Range& range : write.ranges) to.assign(range, value, origin ? origin : write.origin);
  }
}

}  // namespace

bool WriteQueue::Waiting::is_ready() const {
  return std::ranges::all_of(after, [](const TaskRef& launch) { return !launch || is_over(*launch); });
}

void WriteQueue::add(Write write) {
  const bool is_gated = write.origin->task->open_gate() != nullptr;
  const auto last_on = [&](const std::shared_ptr<MemoryHistory>& history) -> TaskRef {
    const TaskRef launch = history ? history->last_inspected : nullptr;
    return launch && (is_gated || !launch->open_gate()) ? launch : nullptr;
  };
  std::array after{last_on(write.to), last_on(write.from)};
  const std::lock_guard lock(mutex_);
  waiting_.push_back({std::move(write), std::move(after)});
}

void WriteQueue::apply(Id before, bool also_ungated) {
  const std::lock_guard provenance_lock(provenance_mutex());
  const std::lock_guard lock(mutex_);
  std::set<const MemoryHistory*> held_back;
  auto kept = waiting_.begin();
  auto next = waiting_.begin();
  for (; next != waiting_.end(); ++next) {
    const Write& write = next->write;
    const LiveTask& task = *write.origin->task;
    const bool is_due = task.id < before || (also_ungated && task.gates.empty());
    if (!is_due && !also_ungated) break;
    // The driver may yet refuse a launch.
    const bool has_its_turn = is_due && !task.open_gate() && (task.issued || !task.is_launch());
    if (has_its_turn && next->is_ready() && !held_back.contains(write.to.get()) &&
        !held_back.contains(write.from.get())) {
      if (task.progress != Progress::failed) change_origins(write);
      continue;
    }
    if (has_its_turn) held_back.insert({write.to.get(), write.from ? write.from.get() : write.to.get()});
    std::iter_swap(kept++, next);
  }
  waiting_.erase(kept, next);
}

void WriteQueue::apply_before(const LiveTask& launch) {
  // What was submitted later can have overtaken a launch that waited for the host.
  const bool was_held_up = !launch.gates.empty();
  std::unique_lock lock(mutex_);
  if (waiting_.empty() || (waiting_.front().write.origin->task->id >= launch.id && !was_held_up)) return;
  lock.unlock();
  apply(launch.id, was_held_up);
}

void WriteQueue::apply_oldest() {
  constexpr size_t few = 16;
  std::unique_lock lock(mutex_);
  if (waiting_.size() < few) return;
  lock.unlock();
  const std::lock_guard provenance_lock(provenance_mutex());
  lock.lock();
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const LiveTask& task = *waiting_.front().write.origin->task;
    const bool is_ready = task.issued && !task.open_gate() && waiting_.front().is_ready();
    if (!is_ready && waiting_.size() <= max_waiting_writes) return;
    if (task.issued && task.progress != Progress::failed) change_origins(waiting_.front().write);
  }
}

}  // namespace kautopsy::probe
