#include "probe/faults/signals.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/sizes.h"
#include "probe/faults/crashes.h"

namespace kautopsy::probe {
namespace {

using Action = struct sigaction;
using Handler = void (*)(int, siginfo_t*, void*);

constexpr std::array crash_signals{SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGABRT, SIGFPE};

// A handler that displaces ours saves it and may call it, while the one that we then put in front calls
// that handler. Giving each displaced handler a function of its own keeps this a chain, not a loop.
constexpr size_t link_count = 96;

struct Link {
  int signal = 0;
  Action displaced{};
};

std::array<Link, link_count> links;
size_t links_used = 0;
std::atomic<bool> installing;

// A program may call a saved handler with the signal number alone, or restore it without SA_SIGINFO.
bool are_genuine(int signal, const siginfo_t* info, const void* context) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const auto is_on_this_stack = [&](const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) - here < 64 * kibibyte;
  };
  return is_on_this_stack(info) && is_on_this_stack(context) && info->si_signo == signal;
}

void restore_default(int signal) {
  Action action{};
  action.sa_handler = SIG_DFL;
  sigaction(signal, &action, nullptr);
}

void handle(const Link& link, int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const Action& next = link.displaced;
  const bool is_fatal = next.sa_handler == SIG_DFL;
  const bool genuine = are_genuine(signal, info, context);
  if (genuine) park_for_investigation(*info, *static_cast<ucontext_t*>(context), is_fatal);
  errno = saved_errno;

  if (is_fatal || (next.sa_flags & SA_RESETHAND) != 0) restore_default(signal);
  if (is_fatal) {
    // A faulting instruction runs again on return, which leaves a true core dump.
    if (!genuine || info->si_code <= 0 || signal == SIGTRAP) static_cast<void>(raise(signal));
  } else if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(signal, info, context);
  } else {
    next.sa_handler(signal);
  }
}

template <size_t... Indices>
constexpr std::array<Handler, link_count> make_handlers(std::index_sequence<Indices...> /*indices*/) {
  return {
      [](int signal, siginfo_t* info, void* context) { handle(links[Indices], signal, info, context); }...};
}

constexpr auto handlers = make_handlers(std::make_index_sequence<link_count>());

bool is_ours(const Action& action) {
  return std::ranges::find(handlers, action.sa_sigaction) != handlers.end();
}

bool are_same(const Action& a, const Action& b) {
  return a.sa_handler == b.sa_handler && a.sa_flags == b.sa_flags;
}

void install(int signal) {
  Action current{};
  if (sigaction(signal, nullptr, &current) != 0 || is_ours(current) || current.sa_handler == SIG_IGN) return;
  // PoCL handles SIGFPE to step over a kernel's division by zero, which is no fault in OpenCL.
  if (signal == SIGFPE && current.sa_handler != SIG_DFL) return;

  size_t index = 0;
  while (index < links_used &&
         (links.at(index).signal != signal || !are_same(links.at(index).displaced, current)))
    ++index;
  if (index == link_count) return;
  if (index == links_used) links.at(links_used++) = {signal, current};

  Action ours = current;
  ours.sa_sigaction = handlers.at(index);
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | (current.sa_flags & (SA_RESTART | SA_NODEFER));
  Action replaced{};
  sigaction(signal, &ours, &replaced);
  // Another thread got in between: put its handler back, and try again next time.
  if (!are_same(replaced, current)) sigaction(signal, &replaced, nullptr);
}

}  // namespace

void keep_handlers_in_front() {
  if (installing.exchange(true)) return;
  std::ranges::for_each(crash_signals, install);
  installing = false;
}

void keep_handlers_in_front_before_launch(uint64_t time_ns) {
  // Programs set their handlers up early. Later, a system call for each launch would cost too much.
  constexpr uint32_t early_launches = 1000;
  constexpr uint64_t interval_ns = 200'000;
  static std::atomic<uint64_t> checks;
  static std::atomic<uint64_t> due_ns;
  if (time_ns < due_ns.load(std::memory_order_relaxed)) return;
  if (++checks >= early_launches) due_ns = time_ns + interval_ns;
  Action current{};
  if (sigaction(SIGSEGV, nullptr, &current) == 0 && !is_ours(current)) keep_handlers_in_front();
}

}  // namespace kautopsy::probe
