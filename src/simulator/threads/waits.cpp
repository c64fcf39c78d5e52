// What a kernel calls to wait: barriers, polls, asynchronous copies. A site is null in a plain kernel.
#include <cstring>

#include "simulator/threads/accesses.h"

namespace kautopsy::threads {
namespace {

// A loop may wait for another thread even though what it reads keeps changing.
constexpr uint32_t polls_between_turns = 256;

// What PTX calls an mbarrier.
struct MemoryBarrier {
  int32_t pending;
  uint16_t expected;
  uint16_t phase;
};

void finish(Thread& thread, const PendingCopy& copy) {
  if (copy.target_site == nullptr) {
    std::memcpy(at_address(copy.target), at_address(copy.source), copy.source_size);
    std::memset(at_address(copy.target + copy.source_size), 0, copy.size - copy.source_size);
    return;
  }
  fill_checked(thread, {copy.target_site, copy.target, copy.target}, 0, copy.size, 0);
  copy_checked(thread, {copy.target_site, copy.target, copy.target},
               {copy.source_site, copy.source, copy.source_origin}, copy.source_size);
}

// Returns what the instruction gives.
uint64_t apply(MemoryBarrierOp op, MemoryBarrier& barrier, uint64_t operand) {
  const auto state = std::bit_cast<uint64_t>(barrier);
  const auto count = static_cast<uint16_t>(operand);
  switch (op) {
    case MemoryBarrierOp::init: barrier = {count, count, 0}; return 0;
    case MemoryBarrierOp::expect: barrier.pending += count; return 0;
    case MemoryBarrierOp::test: return std::bit_cast<MemoryBarrier>(operand).phase != barrier.phase ? 1 : 0;
    case MemoryBarrierOp::test_parity: return (operand ^ barrier.phase) & 1;
    case MemoryBarrierOp::arrive_and_drop: barrier.expected -= count; break;
    case MemoryBarrierOp::arrive: break;
  }
  barrier.pending -= count;
  if (barrier.pending == 0)
    barrier = {barrier.expected, barrier.expected, static_cast<uint16_t>(barrier.phase + 1)};
  return state;
}

}  // namespace

extern "C" {

uint32_t kautopsy_sim_barrier(Site* site, uint32_t kind, uint32_t id, uint32_t count, uint32_t holds) {
  Thread& thread = *kautopsy_sim_thread;
  thread.waits_at = site;
  return thread.owner->wait_at_barrier(thread, static_cast<BarrierKind>(kind), id, count, holds != 0);
}

void kautopsy_sim_sync(Site* site) {
  Thread& thread = *kautopsy_sim_thread;
  thread.last_barrier = thread.waits_at = site;
  thread.owner->synchronise(thread);
}

// Room for what each thread of a straight kernel keeps from one barrier to the next.
char* kautopsy_sim_frames(uint64_t frame_size) {
  Worker& worker = kautopsy_sim_thread->owner->worker();
  const uint64_t size = frame_size * worker.launch->threads_per_block();
  if (worker.frames.size() < size) worker.frames = Pages(2 * size);
  return worker.frames.data();
}

void kautopsy_sim_bypass(const Site* barrier) { kautopsy_sim_thread->last_barrier = barrier; }

// Before each volatile access, so that lanes which rely on moving in step do.
void kautopsy_sim_step() {
  Thread& thread = *kautopsy_sim_thread;
  thread.has_stepped = true;
  thread.owner->yield(thread);
}

// After an atomic or volatile read.
void kautopsy_sim_polled(uint64_t address, uint64_t value) {
  Thread& thread = *kautopsy_sim_thread;
  const Poll poll{address, value};
  const bool is_repeat = poll == thread.polls[0] || poll == thread.polls[1];
  thread.polls = {poll, thread.polls[0]};
  const bool has_stepped = std::exchange(thread.has_stepped, false);
  if (!is_repeat && ++thread.poll_count % polls_between_turns != 0) return;
  has_stepped ? thread.owner->spin_in_step(thread) : thread.owner->spin(thread);
}

[[noreturn]] void kautopsy_sim_exit() { kautopsy_sim_thread->owner->exit(*kautopsy_sim_thread); }

void kautopsy_sim_sleep() { kautopsy_sim_thread->owner->spin(*kautopsy_sim_thread); }

// The copy is made only when it is waited for, so that a missing wait shows.
void kautopsy_sim_copy_async(Site* target_site, uint64_t target, Site* source_site, uint64_t source,
                             uint64_t source_origin, uint32_t size, uint32_t source_size) {
  Thread& thread = *kautopsy_sim_thread;
  if (target_site != nullptr) fill_checked(thread, {target_site, target, target}, 0, size, unwritten_mark);
  thread.extras->copies.push_back({target_site, source_site, target, source, source_origin, size,
                                   std::min(size, source_size), thread.extras->copy_group});
}

void kautopsy_sim_copy_group(uint32_t op, uint32_t groups_left) {
  Thread& thread = *kautopsy_sim_thread;
  ThreadExtras& own = *thread.extras;
  if (static_cast<CopyOp>(op) != CopyOp::wait) ++own.copy_group;
  if (static_cast<CopyOp>(op) == CopyOp::commit) return;
  const auto waiting = std::ranges::find_if(
      own.copies, [&](const PendingCopy& copy) { return own.copy_group - copy.group <= groups_left; });
  std::for_each(own.copies.begin(), waiting, [&](const PendingCopy& copy) { finish(thread, copy); });
  own.copies.erase(own.copies.begin(), waiting);
}

uint64_t kautopsy_sim_memory_barrier(Site* site, uint32_t number, uint64_t address, uint64_t operand) {
  Thread& thread = *kautopsy_sim_thread;
  const auto op = static_cast<MemoryBarrierOp>(number);
  Checker* checker = thread.checker;
  if (checker != nullptr) {
    Target target;
    if (!checker->locate(thread, *site, address, address, sizeof(MemoryBarrier), target)) return 1;
    checker->write_mark(thread, target, 0);
  }
  const uint64_t result = apply(op, *at_address<MemoryBarrier>(address), operand);
  const bool tests = op >= MemoryBarrierOp::test;
  if (tests && result == 0) {
    thread.owner->spin(thread);
  } else if (checker != nullptr && tests) {
    checker->ordering.observe(thread, address, Scope::block, true);
  } else if (checker != nullptr && op != MemoryBarrierOp::init) {
    checker->ordering.release(thread, address, Scope::block, true);
  }
  return result;
}
}

}  // namespace kautopsy::threads
