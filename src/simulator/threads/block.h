// A block's threads, and whose turn it is. Each runs until it has to wait, so the order is always the same.
#pragma once

#include <bit>
#include <utility>

#include "simulator/threads/launch.h"
#include "simulator/threads/ordering.h"

namespace kautopsy::threads {

class Block;
class Checker;
struct Warp;

using Lanes = uint32_t;

constexpr Lanes lane_bit(uint32_t lane) { return Lanes{1} << lane; }

template <class Visit>
void for_each_lane(Lanes lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<uint32_t>(std::countr_zero(lanes)));
}

// Of a thread in its block, or of a block in its grid.
ThreadView::Triple place_in(uint64_t number, const ThreadView::Triple& size);

struct Request;
// Gives each of the lanes its result.
using Collective = void (*)(Block& block, Warp& warp, Lanes lanes);

// What a lane brings to an operation of its warp.
struct Request {
  Collective complete = nullptr;
  WarpOp op = WarpOp::sync;
  Lanes mask = 0;
  uint64_t value = 0;
  uint32_t lane = 0;  // these two of a shuffle
  uint32_t clamp = 0;
  Mark mark = 0;
  Mark result_mark = 0;
  uint64_t result = 0;
};

struct Poll {
  uint64_t address = 0;
  uint64_t value = 0;

  bool operator==(const Poll&) const = default;
};

struct PendingCopy {
  Site* target_site;
  Site* source_site;
  uint64_t target;
  uint64_t source;
  uint64_t source_origin;
  uint32_t size;
  uint32_t source_size;
  uint32_t group;
};

struct Local {
  uint64_t begin;
  const Variable* variable;
  size_t first_mark;
};

// What few threads need, apart so that the rest stays in the cache.
struct ThreadExtras {
  Knowledge knowledge;
  std::vector<PendingCopy> copies;
  uint32_t copy_group = 0;
  std::vector<Local> locals;
  std::vector<Mark> local_marks;
};

struct Thread : ThreadView {
  void* saved = nullptr;  // null until it starts
  Block* owner = nullptr;
  Checker* checker = nullptr;
  Warp* warp = nullptr;
  Site* waits_at = nullptr;
  const Site* last_barrier = nullptr;  // that it has reached, or gone round
  char* stack = nullptr;
  ThreadExtras* extras = nullptr;
  uint32_t barrier_result = 0;
  uint16_t poll_count = 0;
  bool has_stepped = false;  // since its last poll
  std::array<Poll, 2> polls;

  uint32_t lane() const { return index % warp_size; }
};

struct Warp {
  Lanes live = 0;
  Lanes ready = 0;
  Lanes meeting = 0;     // wait in an operation with a mask
  Lanes converging = 0;  // wait to learn who else is active
  bool is_spinning = false;
  Thread* threads = nullptr;
  std::array<Request*, warp_size> requests{};
  WarpOrder order;
};

// Where a launch's shared variables lie.
struct SharedLayout {
  std::vector<Extent> extents;  // with offsets for addresses
  uint64_t size = 0;
};

// What the blocks that one thread of the host runs have in common.
struct Worker {
  Launch* launch = nullptr;
  Checker* checker = nullptr;
  const SharedLayout* layout = nullptr;
  uint64_t grid_workspace = 0;
  Stacks stacks;
  Pages frames;  // in their place, for the threads of a straight kernel with barriers
  void* saved = nullptr;

  bool is_straight() const {
    return checker == nullptr && (launch->kernel->flags & KernelCode::is_straight) != 0;
  }
};

class Block {
 public:
  // Overruns of shared memory land here.
  static constexpr uint64_t shared_margin = uint64_t{64} << 10;

  explicit Block(Worker& worker) : worker_(&worker) {}

  void prepare_for_launch();
  void begin(uint64_t number);
  // Until it has ended, which gives true, or has spun for a while.
  bool resume();

  // The rest is for the running thread.
  uint32_t wait_at_barrier(Thread& thread, BarrierKind kind, uint32_t id, uint32_t count, bool holds);
  // __syncthreads(). Most threads only hand on to the next lane.
  void synchronise(Thread& thread);
  void meet(Thread& thread, Request& request);
  void converge(Thread& thread, Request& request);
  // Lets the other lanes of the warp catch up.
  void yield(Thread& thread);
  // The thread waits for another, which may be anywhere.
  void spin(Thread& thread);
  // The same for a thread that yields anyway. Its warp stays in step.
  void spin_in_step(Thread& thread);
  // Before the end of the kernel's function.
  [[noreturn]] void exit(Thread& thread);
  [[noreturn]] void fail(Failure failure);

  Worker& worker() const { return *worker_; }
  Launch& launch() const { return *worker_->launch; }
  uint64_t number() const { return number_; }
  std::span<Thread> threads() { return threads_; }
  std::span<Warp> warps() { return warps_; }

  BlockOrder order;
  std::vector<Mark> shared_marks;
  Shadow<Cell> shared_cells;

 private:
  struct Barrier {
    std::array<Lanes, warp_size> waiting{};  // by warp
    uint32_t arrived = 0;
    uint32_t expected = 0;  // 0 for all that are alive
    uint32_t holding = 0;
    BarrierKind kind = BarrierKind::anywhere;
    Thread* first = nullptr;
  };

  static void run_threads();
  void* context_of(Thread& thread);
  void pass_on(Thread& from);
  Thread* next_after(const Thread& from);
  Thread* end_thread(Thread& thread);
  void open_if_full(Barrier& barrier);
  void open(Barrier& barrier);
  void complete_if_met(Warp& warp, const Request& request);
  void complete(Warp& warp, Lanes lanes);
  void break_deadlock();

  Worker* worker_;
  uint64_t number_ = 0;
  Entry entry_ = nullptr;
  std::vector<Thread> threads_;
  std::vector<ThreadExtras> extras_;
  std::vector<Warp> warps_;
  std::array<Barrier, 16> barriers_;
  uint32_t open_barriers_ = 0;
  uint32_t live_ = 0;
  uint32_t spins_ = 0;
  Thread* next_ = nullptr;
  Pages shared_;
};

}  // namespace kautopsy::threads

// Kernels read it too.
extern "C" {
[[gnu::tls_model("initial-exec")]] extern __thread kautopsy::threads::Thread* kautopsy_sim_thread;
}
