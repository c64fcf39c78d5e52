// What the probe knows about each thread, and the threads of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

namespace kautopsy::probe {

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

}  // namespace kautopsy::probe
