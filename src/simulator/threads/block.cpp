#include "simulator/threads/block.h"

#include "simulator/threads/checker.h"

extern "C" {
[[gnu::tls_model("initial-exec")]] __thread kautopsy::threads::Thread* kautopsy_sim_thread;
}

namespace kautopsy::threads {
namespace {

// What the simulator's own functions may need of a thread's stack.
constexpr size_t stack_reserve = size_t{40} << 10;

Thread* lowest(const Warp& warp, Lanes lanes) { return warp.threads + std::countr_zero(lanes); }

// Those that are furthest behind go first, so that they can catch up with the others.
void release_converged(Warp& warp) {
  uint64_t place = UINT64_MAX;
  for_each_lane(warp.converging, [&](uint32_t lane) { place = std::min(place, warp.requests[lane]->value); });
  Lanes group = 0;
  for_each_lane(warp.converging, [&](uint32_t lane) {
    if (warp.requests[lane]->value == place) group |= lane_bit(lane);
  });
  for_each_lane(group, [&](uint32_t lane) { warp.requests[lane]->result = group; });
  warp.converging &= ~group;
  warp.ready |= group;
}

}  // namespace

ThreadView::Triple place_in(uint64_t number, const ThreadView::Triple& size) {
  if (number < size[0]) return {static_cast<uint32_t>(number), 0, 0};
  return {static_cast<uint32_t>(number % size[0]), static_cast<uint32_t>(number / size[0] % size[1]),
          static_cast<uint32_t>(number / size[0] / size[1])};
}

void Block::prepare_for_launch() {
  const Launch& all = launch();
  const uint32_t count = worker_->is_straight() ? 1 : all.threads_per_block();
  const uint64_t shared_size = worker_->layout->size + (2 * shared_margin);
  if (shared_.size() < shared_size) shared_ = Pages(2 * shared_size);
  shared_cells.clear();
  entry_ = worker_->checker != nullptr ? all.kernel->checked : all.kernel->plain;
  threads_.resize(count);
  if (extras_.size() < count) extras_.resize(count);
  warps_.resize((count + warp_size - 1) / warp_size);
  barriers_.fill({});
  open_barriers_ = 0;
  for (uint32_t index = 0; index < count; ++index) {
    Thread& thread = threads_[index];
    static_cast<ThreadView&>(thread) = {.thread = place_in(index, all.block),
                                        .block_size = all.block,
                                        .grid_size = all.grid,
                                        .grid_workspace = worker_->grid_workspace,
                                        .shared = shared_.data() + shared_margin,
                                        .dynamic_shared_size = all.dynamic_shared_size,
                                        .index = index};
    thread.owner = this;
    thread.checker = worker_->checker;
    thread.warp = &warps_[index / warp_size];
    thread.extras = &extras_[index];
    thread.extras->copies.clear();
    thread.extras->knowledge = {};
    thread.extras->locals.clear();
    if (thread.lane() == 0) thread.warp->threads = &thread;
  }
}

void Block::begin(uint64_t number) {
  number_ = number;
  live_ = static_cast<uint32_t>(threads_.size());
  const ThreadView::Triple place = place_in(number, launch().grid);
  for (Thread& thread : threads_) {
    thread.block = place;
    thread.saved = nullptr;
    thread.last_barrier = nullptr;
    thread.polls = {};
  }
  uint32_t left = live_;
  for (Warp& warp : warps_) {
    warp.live = warp.ready = left >= warp_size ? ~Lanes{0} : lane_bit(left) - 1;
    warp.meeting = warp.converging = 0;
    left -= warp_size;
  }
  next_ = threads_.data();
  if (worker_->checker != nullptr) worker_->checker->begin_block(*this);
}

bool Block::resume() {
  spins_ = 0;
  if (worker_->checker != nullptr) worker_->checker->resume_block(*this);
  kautopsy_sim_thread = next_;
  kautopsy_switch_fiber(&worker_->saved, context_of(*next_));
  kautopsy_sim_thread = nullptr;
  return live_ == 0;
}

void* Block::context_of(Thread& thread) {
  if (thread.saved != nullptr) return thread.saved;
  thread.stack = worker_->stacks.take();
  return new_fiber(thread.stack, run_threads);
}

// A thread that ends leaves its stack to the next, so threads that never wait share one.
void Block::run_threads() {
  Thread* thread = kautopsy_sim_thread;
  Block& block = *thread->owner;
  Worker& worker = *block.worker_;
  char* stack = thread->stack;
  while (thread != nullptr && thread->saved == nullptr) {
    kautopsy_sim_thread = thread;
    thread->stack = stack;
    thread->stack_limit = stack - worker.stacks.size() + stack_reserve;
    block.entry_(worker.launch->arguments);
    thread = block.end_thread(*thread);
  }
  worker.stacks.give_back(stack);
  kautopsy_sim_thread = thread;
  void* ended = nullptr;
  kautopsy_switch_fiber(&ended, thread != nullptr ? thread->saved : worker.saved);
}

Thread* Block::end_thread(Thread& thread) {
  Warp& warp = *thread.warp;
  warp.live &= ~lane_bit(thread.lane());
  warp.ready &= warp.live;
  if (!thread.extras->copies.empty()) thread.extras->copies.clear();
  if (--live_ == 0) return nullptr;
  if ((warp.meeting | open_barriers_) == 0 && (warp.ready & (lane_bit(thread.lane()) << 1)) != 0)
    return &thread + 1;
  for_each_lane(warp.meeting, [&](uint32_t lane) {
    if ((warp.meeting & lane_bit(lane)) != 0) complete_if_met(warp, *warp.requests[lane]);
  });
  for_each_lane(open_barriers_, [&](uint32_t id) { open_if_full(barriers_[id]); });
  return next_after(thread);
}

Thread* Block::next_after(const Thread& from) {
  Warp* warp = from.warp;
  if (const Lanes later = warp->ready & (~Lanes{1} << from.lane())) return lowest(*warp, later);
  const bool leaves = std::exchange(warp->is_spinning, false);
  if (warp->converging != 0 && (warp->ready == 0 || leaves)) release_converged(*warp);
  if (warp->ready != 0 && !leaves) return lowest(*warp, warp->ready);
  for (;; break_deadlock()) {
    for (size_t tried = 0; tried < warps_.size(); ++tried) {
      warp = warp == &warps_.back() ? warps_.data() : warp + 1;
      if (warp->ready == 0 && warp->converging != 0) release_converged(*warp);
      if (warp->ready != 0) return lowest(*warp, warp->ready);
    }
  }
}

void Block::pass_on(Thread& from) {
  Thread* next = next_after(from);
  if (next == &from) return;
  kautopsy_sim_thread = next;
  kautopsy_switch_fiber(&from.saved, context_of(*next));
}

void Block::yield(Thread& thread) { pass_on(thread); }

void Block::spin_in_step(Thread& thread) {
  thread.warp->is_spinning = true;
  if (++spins_ > (4 * threads_.size()) + 64) {
    next_ = &thread;
    kautopsy_switch_fiber(&thread.saved, worker_->saved);
  }
}

void Block::spin(Thread& thread) {
  spin_in_step(thread);
  pass_on(thread);
}

void Block::exit(Thread& thread) {
  Thread* next = kautopsy_sim_thread = end_thread(thread);
  void* resumed = next != nullptr ? context_of(*next) : worker_->saved;
  worker_->stacks.give_back(thread.stack);
  kautopsy_switch_fiber(&thread.saved, resumed);
  std::abort();
}

void Block::fail(Failure failure) {
  Failure none = Failure::none;
  launch().failure.compare_exchange_strong(none, failure);
  void* abandoned = nullptr;
  kautopsy_switch_fiber(&abandoned, worker_->saved);
  std::abort();
}

[[gnu::noinline]] uint32_t Block::wait_at_barrier(Thread& thread, BarrierKind kind, uint32_t id,
                                                  uint32_t count, bool holds) {
  id %= static_cast<uint32_t>(barriers_.size());
  Barrier& barrier = barriers_[id];
  if (barrier.arrived++ == 0) {
    open_barriers_ |= lane_bit(id);
    barrier.expected = count;
    barrier.first = &thread;
  }
  barrier.kind = kind;
  barrier.holding += holds ? 1 : 0;
  if (Checker* checker = worker_->checker) {
    if (kind == BarrierKind::together && barrier.first->waits_at != thread.waits_at)
      checker->report_divergence(*barrier.first, thread, barrier.arrived - 1, live_);
    if (count != 0)
      checker->ordering.release(thread, reinterpret_cast<uint64_t>(&barrier), Scope::block, true);
  }
  if (kind != BarrierKind::arrive) {
    barrier.waiting[thread.index / warp_size] |= lane_bit(thread.lane());
    thread.warp->ready &= ~lane_bit(thread.lane());
  }
  open_if_full(barrier);
  if (kind != BarrierKind::arrive) pass_on(thread);
  return thread.barrier_result;
}

void Block::synchronise(Thread& thread) {
  Barrier& barrier = barriers_.front();
  Warp& warp = *thread.warp;
  const Lanes own = lane_bit(thread.lane());
  Thread* next = &thread + 1;
  if (&thread == &threads_.back() || (next->warp->ready & lane_bit(next->lane())) == 0 ||
      next->saved == nullptr || barrier.arrived == 0 || barrier.expected != 0 ||
      barrier.first->waits_at != thread.waits_at) {
    wait_at_barrier(thread, BarrierKind::together, 0, 0, false);
    return;
  }
  ++barrier.arrived;
  barrier.waiting[thread.index / warp_size] |= own;
  warp.ready &= ~own;
  // The stacks of a block do not fit in the nearest cache.
  if (constexpr ptrdiff_t ahead = 3; &threads_.back() - next >= ahead) {
    __builtin_prefetch(next[ahead].saved);
    __builtin_prefetch(static_cast<char*>(next[ahead].saved) + 64);
  }
  kautopsy_sim_thread = next;
  kautopsy_switch_fiber(&thread.saved, next->saved);
}

void Block::open_if_full(Barrier& barrier) {
  if (barrier.arrived >= (barrier.expected != 0 ? barrier.expected : live_)) open(barrier);
}

void Block::open(Barrier& barrier) {
  Checker* checker = worker_->checker;
  const bool is_whole = barrier.expected == 0 && barrier.arrived >= live_;
  if (checker != nullptr && is_whole) checker->pass_barrier(*this, *barrier.first, barrier.kind, live_);
  const bool has_result = barrier.kind >= BarrierKind::count;
  uint32_t result = barrier.holding;
  if (barrier.kind == BarrierKind::all) result = barrier.holding == barrier.arrived ? 1 : 0;
  for (size_t index = 0; index < warps_.size(); ++index) {
    Warp& warp = warps_[index];
    const Lanes lanes = std::exchange(barrier.waiting[index], 0);
    warp.ready |= lanes;
    if (has_result) for_each_lane(lanes, [&](uint32_t lane) { warp.threads[lane].barrier_result = result; });
    if (checker == nullptr || is_whole) continue;
    for_each_lane(lanes, [&](uint32_t lane) {
      checker->ordering.observe(warp.threads[lane], reinterpret_cast<uint64_t>(&barrier), Scope::block, true);
    });
  }
  // So that the first warp goes on first.
  kautopsy_sim_thread->warp->is_spinning = true;
  barrier.arrived = barrier.holding = 0;
  open_barriers_ &= ~lane_bit(static_cast<uint32_t>(&barrier - barriers_.data()));
}

void Block::meet(Thread& thread, Request& request) {
  Warp& warp = *thread.warp;
  const Lanes own = lane_bit(thread.lane());
  warp.requests[thread.lane()] = &request;
  if ((request.mask & own) == 0) {
    if (worker_->checker != nullptr) worker_->checker->report_unnamed_lane(thread, request.mask);
    request.complete(*this, warp, own);
    return;
  }
  warp.meeting |= own;
  warp.ready &= ~own;
  complete_if_met(warp, request);
  pass_on(thread);
}

void Block::complete_if_met(Warp& warp, const Request& request) {
  const Lanes named = request.mask & warp.live;
  if ((named & ~warp.meeting) != 0) return;
  bool agree = true;
  for_each_lane(named, [&](uint32_t lane) {
    const Request& other = *warp.requests[lane];
    agree = agree && (other.mask & warp.live) == named && other.op == request.op &&
            other.complete == request.complete;
  });
  if (agree) complete(warp, named);
}

void Block::complete(Warp& warp, Lanes lanes) {
  warp.requests[std::countr_zero(lanes)]->complete(*this, warp, lanes);
  warp.meeting &= ~lanes;
  warp.ready |= lanes;
}

void Block::converge(Thread& thread, Request& request) {
  Warp& warp = *thread.warp;
  warp.requests[thread.lane()] = &request;
  warp.converging |= lane_bit(thread.lane());
  warp.ready &= ~lane_bit(thread.lane());
  pass_on(thread);
}

// CUDA leaves this undefined. Those that wait go on without the others.
void Block::break_deadlock() {
  Checker* checker = worker_->checker;
  for (Warp& warp : warps_) {
    if (warp.meeting == 0) continue;
    const Thread& first = *lowest(warp, warp.meeting);
    const Request& request = *warp.requests[first.lane()];
    Lanes lanes = 0;
    for_each_lane(warp.meeting & request.mask, [&](uint32_t lane) {
      const Request& other = *warp.requests[lane];
      if (other.mask == request.mask && other.op == request.op && other.complete == request.complete)
        lanes |= lane_bit(lane);
    });
    const Lanes named = request.mask & warp.live;
    if (checker != nullptr && named != lanes)
      checker->report_divergence(first, *lowest(warp, named & ~lanes), std::popcount(lanes),
                                 std::popcount(named), request.mask);
    complete(warp, lanes);
    return;
  }
  Barrier& barrier = barriers_[std::countr_zero(open_barriers_)];
  const auto is_absent = [&](const Thread& thread) {
    return (thread.warp->live & ~barrier.waiting[thread.index / warp_size] & lane_bit(thread.lane())) != 0;
  };
  if (const auto absent = std::ranges::find_if(threads_, is_absent);
      checker != nullptr && absent != threads_.end())
    checker->report_divergence(*barrier.first, *absent, barrier.arrived,
                               barrier.expected != 0 ? barrier.expected : live_);
  open(barrier);
}

}  // namespace kautopsy::threads
