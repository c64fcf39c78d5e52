#include "probe/faults/crashes.h"

#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "probe/faults/blame.h"
#include "probe/faults/device_errors.h"
#include "probe/incidents.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto time_to_die = 2s;
// Virtual machines and garbage collectors take signals as a matter of course.
constexpr uint32_t max_survived_signals = 256;

struct Signal {
  siginfo_t info;
  ucontext_t context;
  ThreadState thread;
  bool is_fatal;

  bool was_sent() const { return info.si_code <= 0; }
};

// A signal whose incident stands unless the program lives on.
struct Pending {
  Id incident;
  std::vector<TaskRef> accused;
  uint32_t thread;
  uint64_t program_counter;
  Clock::time_point time;
  int signal;
  store::Path capture;
};

void describe(const Signal& signal, const StoppedCode& code, IncidentDraft& draft) {
  draft.signal = signal.info.si_signo;
  draft.thread = signal.thread.id;
  if (signal.info.si_code == SI_USER) {
    draft.call = "kill";
    return;
  }
  draft.stack = draft.refer_to(recorder().stacks.from_addresses(code.stack));
  // The processor does not tell an address that is not even in the valid range.
  const bool has_address = (draft.signal == SIGSEGV || draft.signal == SIGBUS) && !signal.was_sent() &&
                           signal.info.si_code != SI_KERNEL;
  if (!has_address) return;
  draft.address = reinterpret_cast<uint64_t>(signal.info.si_addr);
  draft.access = access_of(signal.context);
}

class Investigator {
 public:
  Investigator() {
    sem_init(&wake_, 0, 0);
    start_probe_thread("kautopsy-crash", [this] { serve(); });
  }

  void park(const siginfo_t& info, const ucontext_t& context, const ThreadState& thread, bool is_fatal,
            Recorder& state) noexcept {
    const uint64_t address = program_counter(context);
    if (!is_fatal && address != 0 && handled_at(address) == address) return;
    while (state.investigating.exchange(true)) {
      state.wait_while_investigating();
      if (state.investigation_is_stuck) return;
    }
    signal_.info = info;
    signal_.context.uc_mcontext = context.uc_mcontext;
    signal_.thread = thread;
    signal_.is_fatal = is_fatal;
    const uint64_t ticket = served_;
    sem_post(&wake_);
    while (served_ == ticket && !state.investigation_is_stuck) state.wait_while_investigating();
  }

  void review(bool exiting) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !pending_) return;
    const bool is_old = Clock::now() - pending_->time > time_to_die;
    if (in_kernel_ ? all_completed() : is_old || (exiting && !is_in_handler())) {
      withdraw();
    } else if (exiting && pending_->thread != this_thread().id) {
      // Without us the signal would have ended the program by now, so it must not exit normally first.
      const auto deadline = pending_->time + time_to_die;
      lock.unlock();
      std::this_thread::sleep_until(deadline);
    }
  }

 private:
  std::atomic<uint64_t>& handled_at(uint64_t address) { return handled_.at(address % handled_.size()); }

  void serve() {
    while (true) {
      if (sem_wait(&wake_) != 0) continue;
      try {
        const std::lock_guard lock(mutex_);
        if (!continues_pending()) investigate();
      } catch (const std::exception& error) {
        recorder().log.lose(error);
      }
      ++served_;
      recorder().investigating = false;
    }
  }

  // Handlers raise a signal again, and other threads run into the same fault.
  bool continues_pending() const {
    if (!pending_) return false;
    if (in_kernel_) return !all_completed();
    return signal_.thread.id == pending_->thread &&
           (signal_.was_sent() || program_counter(signal_.context) == pending_->program_counter);
  }

  // A launch completes only if a handler of the program's has mended its fault.
  bool all_completed() const {
    const std::vector<Observation> seen = recorder().tracker.observe(Tracker::Depth::runnable);
    const auto completed = [&](const TaskRef& task) {
      const auto is_it_complete = [&](const Observation& one) {
        return one.flight->task == task && one.status.progress == Progress::complete;
      };
      return task->progress == Progress::complete || std::ranges::any_of(seen, is_it_complete);
    };
    return !pending_->accused.empty() && std::ranges::all_of(pending_->accused, completed);
  }

  // A crash handler that ends with exit() has not made the crash go away.
  bool is_in_handler() const {
    sigset_t blocked;
    stack_t stack{};
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    sigaltstack(nullptr, &stack);
    return pending_->thread == this_thread().id &&
           (sigismember(&blocked, pending_->signal) == 1 || (stack.ss_flags & SS_ONSTACK) != 0);
  }

  void withdraw() {
    recorder().log.keep(Survival{pending_->incident});
    std::error_code ignored;
    if (!pending_->capture.empty()) std::filesystem::remove_all(pending_->capture, ignored);
    ++survived_count_;
    pending_.reset();
  }

  void investigate() {
    StoppedCode code = examine(signal_.context, signal_.thread);
    // A signal that was sent lands wherever the thread happens to be.
    if (signal_.was_sent() && (code.owner != Owner::driver || signal_.info.si_code == SI_USER))
      code.owner = Owner::program;
    const uint64_t address = program_counter(signal_.context);
    if (code.owner == Owner::program && !signal_.is_fatal && !signal_.was_sent())
      handled_at(address) = address;
    if (survived_count_ >= max_survived_signals && !signal_.is_fatal) {
      if (code.owner == Owner::kernel)
        unchecked("", "the program mends faults in its kernels so often that they are no longer examined");
      return;
    }
    // The program may be aborting over an error status that we have not seen yet.
    if (signal_.info.si_signo == SIGABRT)
      judge_failures(recorder().tracker.observe(Tracker::Depth::everything));
    if (pending_) withdraw();

    IncidentDraft draft(Cause::host_signal);
    describe(signal_, code, draft);
    assign_blame(code, draft);
    const store::Path capture = draft.keep_with_evidence(CaptureReason::fault);
    in_kernel_ = code.owner == Owner::kernel;
    pending_ = std::make_unique<Pending>(
        Pending{draft.id, draft.accused(), signal_.thread.id, address, Clock::now(), draft.signal, capture});
  }

  sem_t wake_{};
  Signal signal_{};
  std::atomic<uint64_t> served_ = 0;
  std::array<std::atomic<uint64_t>, 1021> handled_{};  // host code whose signals the program handles
  uint32_t survived_count_ = 0;
  std::mutex mutex_;
  std::unique_ptr<Pending> pending_;
  bool in_kernel_ = false;
};

}  // namespace

void start_crash_investigator() { PerProcess<Investigator>::get(); }

void park_for_investigation(const siginfo_t& info, const ucontext_t& context, bool is_fatal) noexcept {
  Investigator* investigator = PerProcess<Investigator>::peek();
  Recorder* state = PerProcess<Recorder>::peek();
  const ThreadState thread = this_thread_in_handler();
  if (investigator == nullptr || state == nullptr || thread.belongs_to_probe) return;
  investigator->park(info, context, thread, is_fatal, *state);
}

void review_last_signal(bool exiting) {
  if (Investigator* investigator = PerProcess<Investigator>::peek()) investigator->review(exiting);
}

}  // namespace kautopsy::probe
