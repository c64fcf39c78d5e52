#include "probe/record/monitor.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/system.h"
#include "probe/course.h"
#include "probe/record/recorder.h"
#include "probe/record/switchboard.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds usual_tick = 50ms;

// A signal handler or a callback may call exit() on a thread that holds the driver's locks, or ours.
bool may_call_driver_at_exit() { return this_thread().runtime_depth + this_thread().callback_depth == 0; }

// exit() destroys its thread's variables before it runs any handler. The main thread's end in no other way.
struct EarlyFinish {
  EarlyFinish() = default;
  EarlyFinish(const EarlyFinish&) = delete;
  EarlyFinish& operator=(const EarlyFinish&) = delete;

  ~EarlyFinish() {
    Recorder* state = PerProcess<Recorder>::peek();
    if (state == nullptr || own_thread_id() != getpid() || !may_call_driver_at_exit()) return;
    try {
      state->wait_while_investigating();
      events.finishing(false);
    } catch (const std::exception& error) {
      state->log.lose(error);
    }
  }
};

class Monitor {
 public:
  Monitor() {
    start_probe_thread("kautopsy", [this] { run(); });
    static_cast<void>(std::atexit([] {
      if (Monitor* monitor = PerProcess<Monitor>::peek()) monitor->stop();
    }));
  }

  void resume() { paused_ = false; }

  bool pause() {
    paused_ = true;
    return wait_until(patience_at_exit, [this] { return !is_polling_; });
  }

 private:
  void run() {
    for (auto last = Clock::now();;) {
      std::this_thread::sleep_for(tick_);
      const auto now = Clock::now();
      // Time in which the process was suspended is not the kernel's.
      const auto elapsed = std::min<std::chrono::nanoseconds>(now - std::exchange(last, now), 4 * usual_tick);
      is_polling_ = true;
      try {
        if (!paused_ && !recorder().investigating) tick(elapsed);
      } catch (const std::exception& error) {
        recorder().log.lose(error);
      }
      is_polling_ = false;
    }
  }

  void repeat_tasks_in_flight(std::span<const Observation> unfinished) {
    Log& log = recorder().log;
    if (std::exchange(segment_count_, log.segment_count()) == log.segment_count()) return;
    constexpr size_t most_waiting = 16;
    size_t waiting = 0;
    for (const auto& [flight, status] : unfinished) {
      if (!flight->task->recorded || (status.progress != Progress::running && ++waiting > most_waiting))
        continue;
      log.append(StillInFlight{*flight->task, status.progress}, flight->task->needs);
    }
  }

  void tick(std::chrono::nanoseconds elapsed) {
    const std::vector<Observation> unfinished = recorder().tracker.poll(Tracker::Depth::runnable);
    repeat_tasks_in_flight(unfinished);
    events.tick(unfinished, elapsed);
    for (const Runtime* runtime : attached_runtimes()) runtime->tick(elapsed);
  }

  // The driver is about to be destroyed, so this is the last poll.
  void stop() noexcept {
    if (std::exchange(this_thread().is_exiting, true)) return;
    const bool is_paused = pause();
    try {
      recorder().wait_while_investigating();
      if (is_paused && may_call_driver_at_exit()) {
        recorder().tracker.poll(Tracker::Depth::everything);
        events.finishing(true);
      } else {
        events.failures_seen(recorder().tracker.observe(Tracker::Depth::everything));
      }
      events.exiting();
    } catch (const std::exception& error) {
      recorder().log.lose(error);
    }
  }

  std::chrono::milliseconds tick_ = monitor_tick();
  std::atomic<bool> is_polling_ = false;
  std::atomic<bool> paused_ = false;
  uint64_t segment_count_ = 1;
};

}  // namespace

std::chrono::milliseconds monitor_tick() {
  const auto timeout = process_config().timeout;
  return timeout ? std::clamp(*timeout / 10, 1ms, usual_tick) : usual_tick;
}

void start_monitor() {
  PerProcess<Monitor>::get();
  start_switchboard();
}

void finish_before_exit_handlers() { [[maybe_unused]] static thread_local const EarlyFinish finish; }

void watch_during_exit(bool watches) {
  Monitor* monitor = PerProcess<Monitor>::peek();
  if (monitor == nullptr) return;
  if (watches) {
    monitor->resume();
  } else {
    monitor->pause();
  }
}

void mark_exit_when_it_comes() { static_cast<void>(std::atexit(record_orderly_end)); }

}  // namespace kautopsy::probe
