// Locks, state and threads that are safe inside a program which forks, exits and takes signals.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <vector>

namespace kautopsy::probe {

// A lock that is inlined while nobody competes for it. A launch takes about twenty locks, and with
// std::mutex those calls alone cost a twentieth of a small launch.
class Mutex {
 public:
  void lock() {
    int expected = free;
    if (state_.compare_exchange_strong(expected, taken, std::memory_order_acquire)) return;
    while (state_.exchange(contended, std::memory_order_acquire) != free)
      state_.wait(contended, std::memory_order_relaxed);
  }

  void unlock() {
    if (state_.exchange(free, std::memory_order_release) == contended) state_.notify_one();
  }

 private:
  static constexpr int free = 0;
  static constexpr int taken = 1;
  static constexpr int contended = 2;

  std::atomic<int> state_ = free;
};

// One `T` for each process, made on first use and never destroyed. A forked child makes its own,
// since the parent's may be locked by threads that the child does not have.
template <class T>
class PerProcess {
 public:
  static T& get() {
    T* existing = peek();
    return existing != nullptr ? *existing : create();
  }

  // Safe in a signal handler.
  static T* peek() { return instance.load(std::memory_order_acquire); }

 private:
  static T& create() {
    static_cast<void>(fork_watch);
    while (creating.exchange(true)) sched_yield();
    try {
      if (peek() == nullptr) instance = new T;
    } catch (...) {
      creating = false;
      throw;
    }
    creating = false;
    return *peek();
  }

  static void forget() {
    instance = nullptr;
    creating = false;
  }

  static inline std::atomic<T*> instance;
  static inline std::atomic<bool> creating;
  // At the start, since a fork that is under way misses a new handler.
  static inline const int fork_watch = pthread_atfork(nullptr, nullptr, forget);
};

// Hands out fresh objects that reuse the memory of old ones, and that of the vectors in `Lists`.
// Allocating all of it anew was a third of the cost of recording a launch.
template <class T, auto... Lists>
class Pool {
 public:
  Pool() { spares_.reserve(max_spares); }

  static std::shared_ptr<T> make() {
    Pool& pool = PerProcess<Pool>::get();
    Slot* spare = pool.take();
    Slot* slot = spare != nullptr ? spare : new Slot;
    return {&slot->object, [](T* used) { renew(used); }, InSlot<T>(slot)};
  }

 private:
  static constexpr size_t max_spares = 1024;

  struct Slot {
    alignas(void*) std::array<std::byte, 6 * sizeof(void*)> counts;  // of the shared pointer
    T object;
  };

  // The slot is free once the counts have gone, which a weak pointer can put off.
  template <class Counts>
  struct InSlot {
    using value_type = Counts;  // NOLINT(readability-identifier-naming)

    explicit InSlot(Slot* own) : slot(own) {}
    template <class Other>
    InSlot(const InSlot<Other>& other) : slot(other.slot) {}  // NOLINT(*-explicit-*): allocators convert

    Counts* allocate(size_t /*one*/) {
      static_assert(sizeof(Counts) <= sizeof slot->counts && alignof(Counts) <= alignof(void*));
      return reinterpret_cast<Counts*>(slot->counts.data());
    }

    void deallocate(Counts* /*counts*/, size_t /*one*/) {
      Pool* pool = PerProcess<Pool>::peek();
      if (pool == nullptr || !pool->keep(slot)) delete slot;
    }

    bool operator==(const InSlot&) const = default;

    Slot* slot;
  };

  Slot* take() {
    const std::lock_guard lock(mutex_);
    if (spares_.empty()) return nullptr;
    Slot* slot = spares_.back();
    spares_.pop_back();
    return slot;
  }

  bool keep(Slot* slot) {
    const std::lock_guard lock(mutex_);
    if (spares_.size() == max_spares) return false;
    spares_.push_back(slot);
    return true;
  }

  static void renew(T* object) {
    std::tuple lists{std::move(object->*Lists)...};  // NOLINT(misc-const-correctness): unless there are none
    std::destroy_at(object);
    new (object) T;
    std::apply([&](auto&... list) { ((list.clear(), (object->*Lists).swap(list)), ...); }, lists);
  }

  Mutex mutex_;
  std::vector<Slot*> spares_;
};

// For the results that the device still owes us.
constexpr std::chrono::seconds patience_at_exit{3};

struct ThreadState {
  uint32_t id = 0;
  uint32_t runtime_depth = 0;
  uint32_t callback_depth = 0;
  bool belongs_to_program = false;  // it has called the runtime, other than from a callback
  bool belongs_to_probe = false;
  bool prepared_for_kernels = false;
  bool is_exiting = false;
};

ThreadState& this_thread();

// Safe in a signal handler.
ThreadState this_thread_in_handler() noexcept;

// A detached thread that takes no signal which is meant for the program.
void start_probe_thread(const char* name, std::function<void()> body);

// Asks often at first, then every millisecond. False if the time ran out.
template <class Condition>
bool wait_until(std::chrono::nanoseconds limit, const Condition& condition) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited < 100us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 8, 1ms));
    }
  }
  return true;
}

// Marks the time that a thread spends in the runtime on the program's behalf.
class InRuntime {
 public:
  InRuntime() noexcept;
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime();
};

// Marks the time that the runtime spends in a function of the program's.
class InCallback {
 public:
  InCallback() noexcept;
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;
  ~InCallback();
};

// Gives the calling thread a signal stack, so that a kernel which overflows its stack can still be named.
void prepare_thread_for_kernels() noexcept;

}  // namespace kautopsy::probe
