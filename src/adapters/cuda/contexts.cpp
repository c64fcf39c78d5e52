#include "cuda/contexts.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <map>
#include <mutex>

#include "cuda/allocations.h"
#include "cuda/hooks.h"
#include "cuda/streams.h"
#include "cuda/tasks.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::cuda {
namespace {

constexpr size_t words_per_context = 65536;

struct Contexts {
  probe::Mutex mutex;
  std::map<uint64_t, ContextRef> by_id;
  std::map<CUdevice, probe::Ref<Device>> devices;
  std::shared_mutex lives;
};

Contexts& contexts() { return probe::PerProcess<Contexts>::get(); }

probe::Ref<Device> device_of(CUdevice ordinal) {
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size() - 1, ordinal);
  int version = 0;
  driver().cuDriverGetVersion(&version);
  const std::lock_guard lock(contexts().mutex);
  probe::Ref<Device>& known = contexts().devices[ordinal];
  if (!known) {
    known = probe::define(Device{.api = std::string(runtime().api()),
                                 .name = fmt::format("{} (cuda:{})", name.data(), ordinal),
                                 .platform = "CUDA",
                                 .driver = fmt::format("{}.{}", version / 1000, version % 1000 / 10)});
  }
  return known;
}

std::vector<ContextRef> all_contexts() {
  std::vector<ContextRef> all;
  const std::lock_guard lock(contexts().mutex);
  for (const auto& [id, context] : contexts().by_id) all.push_back(context);
  return all;
}

void forget_context(Context& context) {
  if (has_work(context)) probe::unchecked("", "a context ended before its work had, which may have faulted");
  context.health = Health::gone;
  forget_streams_of(context);
  forget_allocations_of(context.handle);
  forget_kernels();
  const std::lock_guard lock(contexts().mutex);
  contexts().by_id.erase(context.id);
}

// A primary context keeps its handle, so the driver can be asked whether it is still the same.
bool has_ended_with(const Context& context, CUdevice /*device*/) {
  unsigned long long id = 0;
  const CUresult result = driver().cuCtxGetId(context.handle, &id);
  return result == CUDA_SUCCESS ? id != context.id : !is_sticky(result);
}

bool has_ended_with(const Context& context, CUcontext destroyed) { return context.handle == destroyed; }

constexpr auto end_context = [](const auto& next, auto which) {
  look_for_faults();
  const std::shared_lock lock(context_lives());
  const CUresult result = next(which);
  guarded([&] {
    for (const ContextRef& context : all_contexts()) {
      if (has_ended_with(*context, which)) forget_context(*context);
    }
  });
  return result;
};

bool is_meant(const Context& context, CUdevice device) { return context.ordinal == device; }
bool is_meant(const Context& context, CUcontext handle) { return context.handle == handle; }

// Unlike a release, these calls are sure to end it.
constexpr auto destroy_context = [](const auto& next, auto which) {
  guarded([&] {
    std::vector<ContextRef> doomed = healthy_contexts();
    std::erase_if(doomed, [&](const ContextRef& context) { return !is_meant(*context, which); });
    let_work_finish(doomed, probe::process_config().wait_limit);
  });
  return end_context(next, which);
};

}  // namespace

Context::Context(CUcontext context, uint64_t unique_id) : handle(context), id(unique_id) {
  const RelaxedCapture relaxed;
  const CurrentContext current(context);
  driver().cuCtxGetDevice(&ordinal);
  device = device_of(ordinal);
  constexpr size_t size = words_per_context * sizeof(uint32_t);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  words_ = {static_cast<uint32_t*>(memory), words_per_context};
  if (driver().cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE) !=
          CUDA_SUCCESS ||
      driver().cuMemHostGetDevicePointer(&words_on_device_, memory, 0) != CUDA_SUCCESS)
    words_on_device_ = 0;
}

Context::~Context() {
  // Of two that threads have made at once, the spare one's memory is still registered.
  if (!words_.empty() && health == Health::gone) munmap(words_.data(), words_.size_bytes());
}

Mark::Mark(ContextRef context) : context_(std::move(context)) {
  const std::lock_guard lock(context_->mutex_);
  if (context_->words_on_device_ == 0) return;
  // As late as possible, since a write to a word that was given back may still be on its way.
  if (context_->words_used_ < context_->words_.size()) {
    word_ = &context_->words_[context_->words_used_++];
  } else if (!context_->free_words_.empty()) {
    word_ = context_->free_words_.front();
    context_->free_words_.pop_front();
    *word_ = 0;
  }
}

Mark::~Mark() {
  const std::lock_guard lock(context_->mutex_);
  if (word_ != nullptr) guarded([this] { context_->free_words_.push_back(word_); });
}

CUdeviceptr Mark::address() const {
  if (word_ == nullptr) return 0;
  return context_->words_on_device_ + ((word_ - context_->words_.data()) * sizeof(uint32_t));
}

ContextRef context_of(CUcontext handle) {
  unsigned long long id = 0;
  if (handle == nullptr || driver().cuCtxGetId(handle, &id) != CUDA_SUCCESS) return nullptr;
  std::unique_lock lock(contexts().mutex);
  auto known = contexts().by_id.find(id);
  if (known == contexts().by_id.end()) {
    lock.unlock();
    auto made = std::make_shared<Context>(handle, id);
    lock.lock();
    known = contexts().by_id.emplace(id, std::move(made)).first;
  }
  return known->second->health == Health::well ? known->second : nullptr;
}

ContextRef current_context() {
  CUcontext handle = nullptr;
  return driver().cuCtxGetCurrent(&handle) == CUDA_SUCCESS ? context_of(handle) : nullptr;
}

std::vector<ContextRef> healthy_contexts() {
  std::vector<ContextRef> healthy = all_contexts();
  std::erase_if(healthy, [](const ContextRef& context) { return context->health != Health::well; });
  return healthy;
}

std::shared_mutex& context_lives() { return contexts().lives; }

void hook_contexts(Hooks& hooks) {
  KAUTOPSY_HOOK(cuCtxDestroy, "_v2", 4000, destroy_context);
  KAUTOPSY_HOOK(cuCtxDestroy, "", 2000, destroy_context);
  KAUTOPSY_HOOK(cuDevicePrimaryCtxRelease, "_v2", 11000, end_context);
  KAUTOPSY_HOOK(cuDevicePrimaryCtxRelease, "", 7000, end_context);
  KAUTOPSY_HOOK(cuDevicePrimaryCtxReset, "_v2", 11000, destroy_context);
  KAUTOPSY_HOOK(cuDevicePrimaryCtxReset, "", 7000, destroy_context);
}

}  // namespace kautopsy::cuda
