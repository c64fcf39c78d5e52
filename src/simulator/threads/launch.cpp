#include "simulator/threads/launch.h"

#include <sched.h>
#include <ucontext.h>

#include <condition_variable>
#include <csignal>
#include <functional>
#include <optional>
#include <thread>

#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

constexpr size_t base_stack_size = size_t{56} << 10;
constexpr uint64_t gap_between_variables = 128;

SharedLayout lay_out_shared_memory(const Launch& launch) {
  SharedLayout layout;
  const auto place = [&](const Variable& variable, uint64_t size, uint64_t alignment) {
    const uint64_t offset = round_up(layout.size, alignment);
    layout.extents.push_back({offset, size, variable.space, &variable});
    layout.size = round_up(offset + size, gap_between_variables) + gap_between_variables;
    return offset;
  };
  std::optional<uint64_t> dynamic;
  for (Variable* variable : shared_variables_of(*launch.kernel)) {
    const bool is_dynamic = variable->space == Space::dynamic_shared;
    if (is_dynamic && !dynamic) dynamic = place(*variable, launch.dynamic_shared_size, 1024);
    variable->address =
        is_dynamic ? dynamic.value_or(0) : place(*variable, variable->size, variable->alignment);
  }
  return layout;
}

[[noreturn]] void leave_after_fault() { kautopsy_sim_thread->owner->fail(Failure::illegal_address); }

// A fault in a kernel fails its launch, as on a GPU. Others go to whoever had the signal.
template <int number>
void catch_faults() {
  static struct sigaction before;
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int, siginfo_t* info, void* context) {
    if (const Thread* thread = kautopsy_sim_thread; thread != nullptr && info->si_code > 0) {
      auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
      registers[REG_RIP] = reinterpret_cast<greg_t>(leave_after_fault);
      registers[REG_RSP] = reinterpret_cast<greg_t>(thread->stack - sizeof(void*));
    } else if ((before.sa_flags & SA_SIGINFO) != 0) {
      before.sa_sigaction(number, info, context);
    } else {
      sigaction(number, &before, nullptr);
      if (info->si_code <= 0) static_cast<void>(raise(number));
    }
  };
  sigaction(number, &action, &before);
}

struct Grid {
  Launch& launch;
  Checker* checker;
  SharedLayout layout;
  uint64_t workspace;
  uint64_t blocks_at_once;
  std::atomic<uint64_t> next_block = 0;
};

class BlockRunner {
 public:
  void run(Grid& grid) {
    const Launch& launch = grid.launch;
    worker_.launch = &grid.launch;
    worker_.checker = grid.checker;
    worker_.layout = &grid.layout;
    worker_.grid_workspace = grid.workspace;
    const bool recurses = (launch.kernel->flags & KernelCode::calls_unknown) != 0;
    worker_.stacks.reset(base_stack_size + (2 * launch.kernel->local_size) +
                         (recurses ? launch.stack_size : 0));
    prepared_ = 0;
    idle_.clear();
    next_ = end_ = 0;
    const size_t most = std::min(multiprocessors * blocks_per_multiprocessor,
                                 multiprocessors * threads_per_multiprocessor / launch.threads_per_block());
    // Those that have started get a turn before each new one, since they may have been waiting for the last.
    std::vector<Block*> spinning;
    while (launch.failure == Failure::none) {
      std::erase_if(spinning,
                    [&](Block* block) { return launch.failure != Failure::none || advance(*block); });
      Block* fresh = spinning.size() < most && launch.failure == Failure::none ? start_block(grid) : nullptr;
      if (fresh == nullptr && spinning.empty()) return;
      if (fresh == nullptr) sched_yield();
      if (fresh != nullptr && !advance(*fresh)) spinning.push_back(fresh);
    }
  }

 private:
  bool advance(Block& block) {
    if (!block.resume()) return false;
    idle_.push_back(&block);
    return true;
  }

  Block* start_block(Grid& grid) {
    if (next_ == end_) {
      next_ = grid.next_block.fetch_add(grid.blocks_at_once);
      end_ = next_ + grid.blocks_at_once;
    }
    if (next_ >= grid.launch.block_count()) return nullptr;
    if (idle_.empty()) {
      if (prepared_ == blocks_.size()) blocks_.emplace_back(worker_);
      idle_.push_back(&blocks_[prepared_++]);
      idle_.back()->prepare_for_launch();
    }
    Block* block = idle_.back();
    idle_.pop_back();
    block->begin(next_++);
    return block;
  }

  Worker worker_;
  std::deque<Block> blocks_;
  size_t prepared_ = 0;
  std::vector<Block*> idle_;
  uint64_t next_ = 0;
  uint64_t end_ = 0;
};

// The threads that help with unchecked launches. One that wakes late finds nothing to do.
class Crew {
 public:
  Crew() {
    catch_faults<SIGSEGV>();
    catch_faults<SIGBUS>();
    cpu_set_t allowed;
    size_ = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    for (size_t index = 1; index < size_; ++index) std::thread([this] { help(); }).detach();
  }

  size_t size() const { return size_; }

  void run(Grid& grid, bool with_help) {
    if (with_help) {
      const std::lock_guard lock(mutex_);
      grid_ = &grid;
      ++round_;
      has_work_.notify_all();
    }
    own_.run(grid);
    std::unique_lock lock(mutex_);
    grid_ = nullptr;
    is_idle_.wait(lock, [this] { return busy_ == 0; });
  }

 private:
  void help() {
    BlockRunner runner;
    std::unique_lock lock(mutex_);
    for (uint64_t seen = 0;;) {
      has_work_.wait(lock, [&] { return grid_ != nullptr && round_ != seen; });
      seen = round_;
      Grid& grid = *grid_;
      ++busy_;
      lock.unlock();
      runner.run(grid);
      lock.lock();
      if (--busy_ == 0) is_idle_.notify_all();
    }
  }

  size_t size_ = 1;
  BlockRunner own_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  Grid* grid_ = nullptr;
  uint64_t round_ = 0;
  size_t busy_ = 0;
};

// Cooperative groups keep the barrier of a grid there.
uint64_t grid_workspace() {
  static const uint64_t address = regions().allocate(64, Space::pinned)->begin;
  return address;
}

}  // namespace

void run(Launch& launch) {
  static auto* const crew = new Crew;
  std::optional<Checker> checker;
  Grid grid{launch, nullptr, lay_out_shared_memory(launch), launch.is_cooperative ? grid_workspace() : 0, 1};
  if (launch.tools != 0) {
    grid.checker = &checker.emplace(launch, grid.layout);
  } else if ((launch.kernel->flags & KernelCode::is_straight) != 0) {
    grid.blocks_at_once = 1 + (launch.block_count() / (32 * crew->size()));
  }
  crew->run(grid, !checker && launch.block_count() > 1);
  regions().forget_old_releases();
}

}  // namespace kautopsy::threads
