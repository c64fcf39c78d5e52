#include "probe/check/lifetimes.h"

#include <map>
#include <memory_resource>
#include <ranges>

#include "probe/memory/memories.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "probe/threads.h"
#include "store/codec.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_graves = 4096;

// A grave as it is kept. It owns no small block of the program's heap: glibc puts those beside a driver's
// aligned buffers, and each then keeps a whole freed buffer from being used again.
struct Remains {
  struct Encoded {
    std::pmr::string allocation;
    Ref<Stack> allocated_at;
  };

  Id id = 0;
  uint64_t size = 0;
  Id time = 0;
  bool is_reserved = false;
  Ref<Stack> released_at;
  std::pmr::vector<Encoded> lineage;  // the allocation, then those that it is a view of

  Grave exhume() const {
    Ref<Allocation> parent;
    for (const Encoded& one : std::views::reverse(lineage)) {
      auto defined = std::make_shared<Defined<Allocation>>(
          store::decode<Allocation>(one.allocation).value_or(Allocation{}));
      defined->refer_to(parent);
      defined->refer_to(one.allocated_at);
      parent = std::move(defined);
    }
    return {parent, released_at, time};
  }
};

struct Graveyard {
  Mutex mutex;
  std::pmr::unsynchronized_pool_resource pool;
  std::pmr::map<uint64_t, Remains> graves{&pool};
  std::pmr::map<Id, uint64_t> keys_by_time{&pool};
  std::atomic<uint64_t> reserved_size = 0;  // of the largest that has had a reservation

  void erase(uint64_t key) {
    const auto found = graves.find(key);
    if (found == graves.end()) return;
    keys_by_time.erase(found->second.time);
    graves.erase(found);
  }
};

std::atomic<bool> uses_go_unseen;

template <class Find>
std::optional<Grave> search_graves(const Find& find) {
  Graveyard* yard = PerProcess<Graveyard>::peek();
  if (yard == nullptr) return std::nullopt;
  const std::lock_guard lock(yard->mutex);
  const auto found = find(*yard);
  return found != yard->graves.end() ? std::optional(found->second.exhume()) : std::nullopt;
}

void warn(Cause cause, const Memory& memory) {
  report_offence({.cause = cause, .api = memory.traits.api, .allocation = memory.allocation()});
}

// Libraries are finalised after all of the program's exit handlers and destructors, which release much.
[[gnu::destructor]] void judge_what_is_left() {
  Recorder* state = PerProcess<Recorder>::peek();
  if (state == nullptr || this_thread().runtime_depth + this_thread().callback_depth > 0) return;
  try {
    for (const auto& memory : memories().all()) {
      if (memory->is_leaked() && checks_memory()) warn(Cause::leak, *memory);
      judge_use(*memory);
    }
  } catch (const std::exception& error) {
    state->log.lose(error);
  }
}

}  // namespace

std::shared_ptr<Memory> Grave::memory() const { return memories().find(allocation->id); }

void bury(uint64_t key, const Memory& memory, bool is_reserved) {
  const Allocation& allocation = *memory.allocation();
  const Ref<Stack> released_at = current_stack();
  auto& yard = PerProcess<Graveyard>::get();
  const std::lock_guard lock(yard.mutex);
  Remains remains{allocation.id, allocation.size, next_id(),
                  is_reserved,   released_at,     std::pmr::vector<Remains::Encoded>(&yard.pool)};
  for (const Memory* view = &memory; view != nullptr; view = view->parent().get()) {
    const Defined<Allocation>& one = *view->allocation();
    remains.lineage.push_back({std::pmr::string(store::encode<Allocation>(one), &yard.pool),
                               one.needed<Defined<Stack>>(one.stack)});
  }
  if (is_reserved) yard.reserved_size = std::max(yard.reserved_size.load(), allocation.size);
  yard.erase(key);
  yard.keys_by_time.emplace(remains.time, key);
  yard.graves.emplace(key, std::move(remains));
  if (yard.graves.size() > max_graves) yard.erase(yard.keys_by_time.begin()->second);
}

void end_reservation(uint64_t address) {
  Graveyard* yard = PerProcess<Graveyard>::peek();
  if (yard == nullptr) return;
  const std::lock_guard lock(yard->mutex);
  if (const auto found = yard->graves.find(address); found != yard->graves.end())
    found->second.is_reserved = false;
}

void forget_grave(uint64_t key) {
  Graveyard* yard = PerProcess<Graveyard>::peek();
  if (yard == nullptr) return;
  const std::lock_guard lock(yard->mutex);
  yard->erase(key);
}

bool has_graves() { return PerProcess<Graveyard>::peek() != nullptr; }

std::optional<Grave> grave_of(uint64_t key) {
  return search_graves([key](Graveyard& yard) { return yard.graves.find(key); });
}

std::optional<Grave> grave_of(const Allocation& allocation) {
  return search_graves([&](Graveyard& yard) {
    return std::ranges::find(yard.graves, allocation.id, [](const auto& entry) { return entry.second.id; });
  });
}

std::optional<Grave> grave_around(uint64_t address) {
  return search_graves([address](Graveyard& yard) {
    // Older graves may lie inside it.
    for (auto one = yard.graves.upper_bound(address); one != yard.graves.begin();) {
      const auto& [start, grave] = *--one;
      if (address - start >= yard.reserved_size) break;
      if (address - start < grave.size && grave.is_reserved) return one;
    }
    return yard.graves.end();
  });
}

void judge_free_in_flight(const Memory& memory) {
  // A driver may hold its own locks during a callback.
  if (this_thread().callback_depth > 0) return;
  const Ref<Allocation>& allocation = memory.allocation();
  for (const auto& [flight, status] : recorder().tracker.observe(Tracker::Depth::everything)) {
    const LiveTask& task = *flight->task;
    // A kernel that talks to the host may have said that it is done with it.
    if (!task.is_launch() || has_ended(status.progress) || status.progress == Progress::unknown ||
        flight->may_talk_to_host || task.was_cancelled())
      continue;
    const auto argument = std::ranges::find(task.arguments, allocation->id, &Argument::allocation);
    if (argument == task.arguments.end()) continue;
    const auto& parameters = task.needed<Defined<Kernel>>(task.kernel)->parameters;
    report_offence({.cause = Cause::use_after_free,
                    .facts = {.object = {.name = parameters.at(argument - task.arguments.begin()).name}},
                    .launch = flight->task,
                    .allocation = allocation,
                    .since = current_stack()});
    return;
  }
}

void judge_use(Memory& memory) noexcept {
  if (memory.allocation()->parent != 0 || memory.life.is_used.exchange(true) || uses_go_unseen) return;
  try {
    if (checks_memory()) warn(Cause::unused_memory, memory);
  } catch (const std::exception& error) {
    lose(error);
  }
}

void lose_sight_of_uses() { uses_go_unseen = true; }

bool are_uses_in_sight() { return !uses_go_unseen; }

}  // namespace kautopsy::probe
