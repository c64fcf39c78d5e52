#pragma once

#include <atomic>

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

}  // namespace kautopsy::probe
