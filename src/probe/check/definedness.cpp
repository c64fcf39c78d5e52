#include "probe/check/definedness.h"

#include <cstring>
#include <map>
#include <mutex>

#include "probe/probe.h"
#include "probe/switches.h"
#include "probe/threads.h"

namespace kautopsy::probe {

struct Definedness {
  Mutex mutex;
  bool is_followed = true;
  std::map<uint64_t, uint64_t> gaps;  // ends by beginnings; empty once there are marks
  uint64_t version = 0;               // of those
  BufferRef marks;
  TaskRef last_writer;
  std::vector<TypedUse> typed_uses;

  bool has_gap_in(const Area& region) const {
    return !gaps.empty() && region.any_row([&](uint64_t begin, uint64_t end) {
      const auto after = gaps.lower_bound(end);
      return after != gaps.begin() && std::prev(after)->second > begin;
    });
  }

  void close_gaps(uint64_t begin, uint64_t end) {
    ++version;
    for (auto after = gaps.lower_bound(end); after != gaps.begin() && std::prev(after)->second > begin;) {
      const auto [gap_begin, gap_end] = *std::prev(after);
      after = gaps.erase(std::prev(after));
      if (gap_end > end) after = gaps.emplace(end, gap_end).first;
      if (gap_begin < begin) gaps.emplace(gap_begin, begin);
    }
  }

  // The caller lets go of the marks after the lock, since that calls the driver.
  BufferRef define_all() {
    ++version;
    gaps.clear();
    return std::exchange(marks, nullptr);
  }
};

namespace {

// With more, marks take less room.
constexpr size_t most_gaps = 4096;
constexpr size_t most_typed_uses = 16;

std::atomic<bool> has_followed_memory;
std::atomic<bool> writes_go_unseen;

Definedness* definedness_of(Memory& memory) {
  return writes_go_unseen ? nullptr : memory.root().definedness.get();
}

Area in_root(Memory& memory, Area region) {
  region.offset += memory.offset_in_root();
  return region;
}

void forget_gaps(Definedness& state, bool for_good) {
  BufferRef old;
  const std::lock_guard lock(state.mutex);
  old = state.define_all();
  state.is_followed = state.is_followed && !for_good;
}

// Null if they do not fit, or if it is not followed.
BufferRef marks_of(Definedness& state, uint64_t size, ShadowDevice& device) {
  for (;;) {
    std::unique_lock lock(state.mutex);
    if (state.marks || !state.is_followed) return state.marks;
    const auto gaps = state.gaps;
    const uint64_t version = state.version;
    lock.unlock();
    const std::unique_ptr<char, decltype(&std::free)> bytes(static_cast<char*>(std::calloc(size, 1)),
                                                            std::free);
    if (!bytes) return nullptr;
    for (const auto& [begin, end] : gaps) std::memset(bytes.get() + begin, untouched_mark, end - begin);
    BufferRef fresh = device.create(size, bytes.get());
    if (!fresh) return nullptr;
    const std::lock_guard again(state.mutex);
    if (state.version != version) continue;
    state.define_all();
    state.marks = fresh;
    return fresh;
  }
}

void lack_room(Definedness& state, const LiveTask& task) {
  forget_gaps(state, true);
  unchecked(task.op(), "the device had no room to follow which bytes of a buffer are defined");
}

}  // namespace

void follow_definedness(Memory& memory) {
  const Allocation& allocation = *memory.allocation();
  if (allocation.kind == AllocationKind::image) {
    if (Definedness* beneath = definedness_of(memory)) forget_gaps(*beneath, true);
  }
  if (allocation.kind != AllocationKind::buffer || memory.traits.changes_unseen ||
      !is_tool_on(initcheck_tool))
    return;
  memory.definedness = std::make_shared<Definedness>();
  if (!memory.traits.starts_with_data) memory.definedness->gaps.emplace(0, allocation.size);
  has_followed_memory = true;
}

bool follows_definedness() { return has_followed_memory.load(std::memory_order_relaxed); }

void stop_following_definedness() { writes_go_unseen = true; }

void define_bytes(const TaskRef& writer, Memory& memory, const Area& region, ShadowDevice& device) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr || !region.lies_within(memory.allocation()->size)) return;
  const Area target = in_root(memory, region);
  const uint64_t size = memory.root().allocation()->size;
  std::unique_lock lock(state->mutex);
  state->last_writer = writer;
  if (!state->gaps.empty() && state->gaps.size() + (target.rows * target.slices) > most_gaps) {
    lock.unlock();
    if (!marks_of(*state, size, device)) lack_room(*state, *writer);
    lock.lock();
  }
  // A launch that came earlier may run later, so even marks that go now are brought up to date.
  const BufferRef marks = target.is_flat() && target.width == size ? state->define_all() : state->marks;
  if (!state->gaps.empty()) {
    target.any_row([&](uint64_t begin, uint64_t end) {
      state->close_gaps(begin, end);
      return false;
    });
  }
  lock.unlock();
  if (marks && !device.zero(*marks, target)) forget_gaps(*state, false);
}

void copy_definedness(const TaskRef& writer, Memory& from, const Area& source, Memory& to, const Area& target,
                      ShadowDevice& device) {
  Definedness* origin = definedness_of(from);
  Definedness* state = definedness_of(to);
  if (state == nullptr || !source.lies_within(from.allocation()->size) ||
      !target.lies_within(to.allocation()->size))
    return;
  const bool carries_gaps = origin != nullptr && may_be_undefined(from, source);
  for (TypedUse& use : carries_gaps ? typed_uses_of(from) : std::vector<TypedUse>()) {
    use.origin += static_cast<int64_t>(in_root(to, target).offset - in_root(from, source).offset);
    note_typed_use(to, std::move(use));
  }
  const BufferRef given = carries_gaps ? marks_of(*origin, from.root().allocation()->size, device) : nullptr;
  const BufferRef taken = given ? undefined_bytes_of(to, writer, true, device).marks : nullptr;
  if (!taken || !device.copy(*given, in_root(from, source), *taken, in_root(to, target)))
    define_bytes(writer, to, target, device);
}

void define_all(const TaskRef& writer, Memory& memory, ShadowDevice& device) {
  define_bytes(writer, memory, {.width = memory.allocation()->size}, device);
}

void define_all(const Flight& flight, ShadowDevice& device) {
  for (const auto& memory : flight.memories) {
    if (!memory->traits.is_read_only || !flight.task->is_launch()) define_all(flight.task, *memory, device);
  }
}

bool may_be_undefined(Memory& memory) {
  return may_be_undefined(memory, {.width = memory.allocation()->size});
}

bool may_be_undefined(Memory& memory, const Area& region) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr) return false;
  const std::lock_guard lock(state->mutex);
  return state->marks || state->has_gap_in(in_root(memory, region));
}

TaskRef last_writer_of(Memory& memory) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr) return nullptr;
  const std::lock_guard lock(state->mutex);
  return state->last_writer;
}

void note_typed_use(Memory& memory, TypedUse use) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr) return;
  const std::lock_guard lock(state->mutex);
  std::erase_if(state->typed_uses, [&](const TypedUse& known) {
    return known.launch->kernel == use.launch->kernel && known.parameter == use.parameter &&
           known.origin == use.origin;
  });
  if (state->typed_uses.size() == most_typed_uses) state->typed_uses.erase(state->typed_uses.begin());
  state->typed_uses.push_back(std::move(use));
}

std::vector<TypedUse> typed_uses_of(Memory& memory) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr) return {};
  const std::lock_guard lock(state->mutex);
  return state->typed_uses;
}

UndefinedBytes undefined_bytes_of(Memory& memory, const TaskRef& writer, bool spreads, ShadowDevice& device) {
  Definedness* state = definedness_of(memory);
  if (state == nullptr) return {};
  UndefinedBytes bytes;
  const bool needs_marks = spreads || may_be_undefined(memory);
  if (needs_marks) bytes.marks = marks_of(*state, memory.root().allocation()->size, device);
  {
    const std::lock_guard lock(state->mutex);
    bytes.last_writer = state->last_writer;
    if (writer) state->last_writer = writer;
    bytes.lacks_room = needs_marks && !bytes.marks && state->is_followed;
  }
  if (bytes.lacks_room) forget_gaps(*state, true);
  return bytes;
}

}  // namespace kautopsy::probe
