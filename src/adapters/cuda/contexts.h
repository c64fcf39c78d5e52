#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include "cuda/driver.h"
#include "probe/runtime.h"
#include "probe/threads.h"

namespace kautopsy::cuda {

enum class Health : uint8_t {
  well,
  failing,  // its fault is being judged
  gone,     // judged, or destroyed
};

class Context {
 public:
  Context(CUcontext context, uint64_t unique_id);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  CUcontext const handle;  // NOLINT(misc-misplaced-const)
  const uint64_t id;       // unlike the handle, it changes with a reset
  CUdevice ordinal = 0;
  probe::Ref<Device> device;
  std::atomic<Health> health = Health::well;
  // The legacy stream and the blocking streams wait for each other. These count what each side was given.
  std::atomic<uint64_t> legacy_work = 0;
  std::atomic<uint64_t> blocking_work = 0;

 private:
  friend class Mark;

  // Ours and only registered, so that it can still be read when the context has gone.
  std::span<uint32_t> words_;
  CUdeviceptr words_on_device_ = 0;
  probe::Mutex mutex_;
  size_t words_used_ = 0;
  std::deque<uint32_t*> free_words_;
};
using ContextRef = std::shared_ptr<Context>;

// A word of host memory that the device writes in a stream's order. It outlasts a fault.
class Mark {
 public:
  explicit Mark(ContextRef context);
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark();

  // 0 if the driver would not give us one.
  CUdeviceptr address() const;
  uint32_t value() const { return word_ != nullptr ? __atomic_load_n(word_, __ATOMIC_ACQUIRE) : 0; }

 private:
  ContextRef context_;
  uint32_t* word_ = nullptr;
};

// Null if the driver does not know the handle, or the context has failed.
ContextRef context_of(CUcontext handle);
ContextRef current_context();
std::vector<ContextRef> healthy_contexts();

// Shared by the calls that may destroy a context. Whoever asks the driver about any context takes it alone.
std::shared_mutex& context_lives();

}  // namespace kautopsy::cuda
