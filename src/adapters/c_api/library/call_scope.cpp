#include "c_api/library/call_scope.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace kautopsy::library {
namespace {

using namespace std::chrono_literals;

// A callback may need a lock that the forking thread holds, so neither side waits for good.
constexpr auto fork_patience = 2s;

std::atomic<uint32_t> threads_inside;
std::atomic<uint32_t> forks_waiting;
thread_local uint32_t own_scopes;

template <class Condition>
bool wait_a_while(const Condition& is_done) {
  const auto deadline = std::chrono::steady_clock::now() + fork_patience;
  while (!is_done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(50us);
  }
  return true;
}

bool try_to_enter() {
  ++threads_inside;
  if (forks_waiting == 0) return true;
  --threads_inside;
  return false;
}

void before_fork() {
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  ++forks_waiting;
  wait_a_while([] { return threads_inside == (own_scopes > 0 ? 1 : 0); });
  pthread_setcancelstate(cancel_state, nullptr);
}

[[maybe_unused]] const int fork_watch = pthread_atfork(
    before_fork, [] { --forks_waiting; },
    [] {
      forks_waiting = 0;
      threads_inside = own_scopes > 0 ? 1 : 0;
    });

}  // namespace

CallScope::CallScope() noexcept : had_traps_(fegetexcept() != 0) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  if (had_traps_) std::feholdexcept(&environment_);
  if (own_scopes++ > 0) return;
  if (!try_to_enter() && !wait_a_while(try_to_enter)) ++threads_inside;
}

CallScope::~CallScope() {
  if (--own_scopes == 0) --threads_inside;
  if (had_traps_) std::fesetenv(&environment_);
  pthread_setcancelstate(cancel_state_, nullptr);
}

}  // namespace kautopsy::library
