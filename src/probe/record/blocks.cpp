#include "probe/blocks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "probe/certain_errors.h"
#include "probe/process/phase.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

// In memory that forked children share, since a DataLoader's workers can outlive their block.
struct SharedBlocks {
  pid_t owner = getpid();
  std::atomic<uint64_t> number = block_number();
  std::atomic<bool> is_between = false;
};

std::atomic<SharedBlocks*> shared_blocks;

SharedBlocks& own_blocks() {
  if (SharedBlocks* known = shared_blocks; known != nullptr && known->owner == getpid()) return *known;
  void* page = mmap(nullptr, sizeof(SharedBlocks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  shared_blocks = new (page) SharedBlocks;
  return *shared_blocks;
}

template <class Action>
void counting_losses(const Action& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    lose(error);
  }
}

}  // namespace

uint64_t block_number() noexcept {
  const SharedBlocks* blocks = shared_blocks;
  return blocks != nullptr ? blocks->number.load() : 0;
}

bool is_between_blocks() noexcept {
  const SharedBlocks* blocks = shared_blocks;
  return blocks != nullptr && blocks->is_between;
}

}  // namespace kautopsy::probe

// For python/kautopsy, which calls them one at a time, once the C API has attached.
extern "C" {
using namespace kautopsy;
using namespace kautopsy::probe;

// A block is alone if no other verdict covers it. Nothing that came before it matters then.
void kautopsy_probe_begin_block(int is_alone) {
  counting_losses([&] {
    SharedBlocks& blocks = own_blocks();
    ++blocks.number;
    blocks.is_between = false;
    if (is_alone == 0) return;
    recorder().notes.reuse_counters();
    restart_steps();
  });
}

// A forked child starts from the settings, and not from the switches.
void kautopsy_probe_bequeath_modes(int nonfinite, int stats, int tensors) {
  counting_losses([&] {
    static const Config* const original = &process_config();
    Config config = *original;
    config.watch.nonfinite |= nonfinite != 0;
    config.watch.stats |= stats != 0;
    config.watch.tensors |= tensors != 0;
    config.paused &= (nonfinite | stats | tensors) == 0;
    set_process_config(std::move(config));
  });
}

void kautopsy_probe_catch_up() {
  counting_losses([] { recorder().tracker.poll(Tracker::Depth::everything); });
}

void kautopsy_probe_rest() {
  counting_losses([] { own_blocks().is_between = true; });
}

uint64_t kautopsy_probe_certain_errors() { return certain_errors(); }
}
