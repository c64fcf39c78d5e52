#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>

namespace kautopsy::probe {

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

}  // namespace kautopsy::probe
