#include "probe/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/sizes.h"
#include "base/system.h"

namespace kautopsy::probe {
namespace {

// The program's own handlers run on it too.
constexpr size_t signal_stack_size = mebibyte;

thread_local ThreadState own_state;

void free_signal_stack(void* memory) {
  stack_t current{};
  sigaltstack(nullptr, &current);
  if (current.ss_sp == memory) {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (sigaltstack(&none, nullptr) != 0) return;
  }
  munmap(memory, signal_stack_size);
}

struct Keys {
  Keys() noexcept {
    pthread_key_create(&thread_state, nullptr);
    pthread_key_create(&signal_stack, free_signal_stack);
    pthread_atfork(nullptr, nullptr, [] { own_state.id = 0; });
  }

  // The first use of a thread_local in a loaded library allocates, which a signal handler must not.
  pthread_key_t thread_state{};
  pthread_key_t signal_stack{};
};

const Keys keys;

}  // namespace

ThreadState& this_thread() {
  ThreadState& mine = own_state;
  if (mine.id == 0) {
    mine.id = own_thread_id();
    pthread_setspecific(keys.thread_state, &mine);
  }
  return mine;
}

ThreadState this_thread_in_handler() noexcept {
  const auto* known = static_cast<const ThreadState*>(pthread_getspecific(keys.thread_state));
  ThreadState copy = known != nullptr ? *known : ThreadState{};
  copy.id = own_thread_id();
  return copy;
}

void start_probe_thread(const char* name, std::function<void()> body) {
  // A new thread inherits the mask, so block before it exists.
  struct BlockedSignals {
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    this_thread().belongs_to_probe = true;
    body();
  }).detach();
}

InRuntime::InRuntime() noexcept {
  ThreadState& thread = this_thread();
  ++thread.runtime_depth;
  if (thread.callback_depth == 0) thread.belongs_to_program = true;
}

InRuntime::~InRuntime() { --own_state.runtime_depth; }

InCallback::InCallback() noexcept { ++this_thread().callback_depth; }

InCallback::~InCallback() { --own_state.callback_depth; }

void prepare_thread_for_kernels() noexcept {
  if (std::exchange(this_thread().prepared_for_kernels, true)) return;
  stack_t current{};
  if (sigaltstack(nullptr, &current) != 0 || (current.ss_flags & SS_DISABLE) == 0) return;
  void* memory = mmap(nullptr, signal_stack_size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return;
  const stack_t ours{.ss_sp = memory, .ss_flags = 0, .ss_size = signal_stack_size};
  sigaltstack(&ours, nullptr);
  pthread_setspecific(keys.signal_stack, memory);
}

}  // namespace kautopsy::probe
