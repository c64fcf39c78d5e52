#include "probe/check/scratch_pool.h"

#include <mutex>

namespace kautopsy::probe {

std::shared_ptr<ScratchPools> new_scratch_pools() { return std::make_shared<ScratchPools>(); }

Scratch ScratchPool::take(uint64_t size, const LiveTask& launch, ShadowDevice& device) {
  Scratch found;
  {
    const std::lock_guard lock(mutex_);
    auto best = spare_.end();
    for (auto one = spare_.begin(); one != spare_.end(); ++one) {
      const bool is_free = has_ended(one->user->progress) ||
                           (one->user->stream == launch.stream && launch.on_stream->in_order);
      if (is_free && (best == spare_.end() || one->size > best->size)) best = one;
    }
    if (best != spare_.end()) {
      found = std::move(*best);
      spare_.erase(best);
    }
  }
  // A cancelled launch may have left anything, and so may the clearing before it.
  if (found.user &&
      (found.user->progress == Progress::failed || found.user->open_gate() || found.user->was_cancelled()))
    found.generation = 0;
  if (found.size >= size) return found;
  found = {};
  return {device.create(size, nullptr), size};
}

void ScratchPool::give_back(Scratch scratch, TaskRef launch) {
  constexpr size_t most = 8;
  if (!scratch.buffer) return;
  scratch.user = std::move(launch);
  const std::lock_guard lock(mutex_);
  spare_.push_back(std::move(scratch));
  if (spare_.size() <= most) return;
  // It goes after the lock, since letting go of it calls the driver.
  scratch = std::move(spare_.front());
  spare_.erase(spare_.begin());
}

}  // namespace kautopsy::probe
