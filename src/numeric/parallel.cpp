#include "numeric/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/sizes.h"

namespace kautopsy::numeric {
namespace {

// With less to do, a thread takes longer to start than it saves.
constexpr uint64_t bytes_per_thread = 4 * mebibyte;
// These fill the memory channels.
constexpr size_t max_threads = 16;

void* call_work(void* work) {
  (*static_cast<const std::function<void()>*>(work))();
  return nullptr;
}

}  // namespace

size_t threads_for(uint64_t bytes) {
  const uint64_t wanted = std::min<uint64_t>(bytes / bytes_per_thread, max_threads);
  cpu_set_t allowed;
  if (wanted < 2 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min<size_t>(wanted, CPU_COUNT(&allowed));
}

void run_on_threads(size_t threads, const std::function<void()>& work) {
  // The others use this thread's stack, and a join could act on the program's request to cancel it.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

  // A new thread inherits the mask, so block before it exists.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::array<pthread_t, max_threads> others{};
  size_t started = 0;
  auto* argument = const_cast<std::function<void()>*>(&work);
  while (started + 1 < std::min(threads, max_threads) &&
         pthread_create(&others[started], nullptr, call_work, argument) == 0) {
    ++started;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  work();
  while (started > 0) pthread_join(others[--started], nullptr);
  pthread_setcancelstate(cancel_state, nullptr);
}

}  // namespace kautopsy::numeric
