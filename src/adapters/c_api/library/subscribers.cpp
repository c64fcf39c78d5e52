#include "c_api/library/subscribers.h"

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "probe/threads.h"

namespace kautopsy::library {
namespace {

class Subscribers {
 public:
  void post(uint32_t switches) {
    const std::lock_guard lock(queue_mutex_);
    if (switches == latest_.switches) return;
    latest_ = {latest_.number + 1, switches};
    if (count_ > 0) queue_.push_back(latest_);
  }

  void call_all() {
    const std::lock_guard turn(turn_);
    if (depth_ > 0) return;
    while (const std::optional<State> state = take()) {
      // By id, since a callback may add and remove entries.
      for (auto next = list_.begin(); next != list_.end();) {
        const auto [id, subscriber] = *next;
        if (subscriber.first_state < state->number) call(subscriber, state->switches);
        next = list_.upper_bound(id);
      }
    }
  }

  void add(kautopsy_switch_function callback, void* user, uint64_t& id) {
    const std::lock_guard turn(turn_);
    std::unique_lock lock(queue_mutex_);
    const State now = latest_;
    const Subscriber subscriber{callback, user, now.number};
    list_.emplace(++last_id_, subscriber);
    ++count_;
    lock.unlock();
    id = last_id_;
    call(subscriber, now.switches);
    call_all();
  }

  bool remove(uint64_t id) {
    const std::lock_guard turn(turn_);
    const bool was_there = list_.erase(id) > 0;
    count_ = list_.size();
    return was_there;
  }

 private:
  struct State {
    uint64_t number = 0;
    uint32_t switches = 0;
  };
  struct Subscriber {
    kautopsy_switch_function callback;
    void* user;
    uint64_t first_state;
  };

  std::optional<State> take() {
    const std::lock_guard lock(queue_mutex_);
    if (queue_.empty()) return std::nullopt;
    const State state = queue_.front();
    queue_.pop_front();
    return state;
  }

  void call(const Subscriber& subscriber, uint32_t switches) {
    ++depth_;
    try {
      subscriber.callback(subscriber.user, switches);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others must still hear of it
    }
    --depth_;
  }

  std::recursive_mutex turn_;  // held during callbacks
  std::map<uint64_t, Subscriber> list_;
  uint64_t last_id_ = 0;
  uint32_t depth_ = 0;
  std::atomic<size_t> count_ = 0;

  std::mutex queue_mutex_;  // never held during one, so a launch can post
  State latest_;
  std::deque<State> queue_;
};

using AllSubscribers = probe::PerProcess<Subscribers>;

}  // namespace

void post_switches(uint32_t switches) noexcept {
  try {
    AllSubscribers::get().post(switches);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they hear of the next change
  }
}

void call_subscribers() noexcept {
  if (Subscribers* all = AllSubscribers::peek()) all->call_all();
}

void subscribe(kautopsy_switch_function callback, void* user, uint64_t& subscription) {
  AllSubscribers::get().add(callback, user, subscription);
}

bool unsubscribe(uint64_t subscription) { return AllSubscribers::get().remove(subscription); }

}  // namespace kautopsy::library
