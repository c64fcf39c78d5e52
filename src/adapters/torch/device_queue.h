// Operations whose scans are still on their devices. Whatever ran after them waits its turn, so that all are
// judged in order.
#pragma once

#include <deque>
#include <variant>

#include "torch/operation.h"

namespace kautopsy::pytorch {

class DeviceQueue {
 public:
  bool is_empty() const { return added_.load(std::memory_order_relaxed) == judged_; }
  // Concludes it at once if nothing stands in the way, or if it `is_urgent`.
  void add(Operation operation, bool is_urgent);
  void add(std::shared_ptr<Node> node);

  // Judges those whose results have arrived.
  void judge();
  // The same for any thread. It frees nothing of torch's, which can need Python's lock.
  void judge_aside();
  // Waits for the devices first.
  void flush();
  // What has not arrived by now is unchecked.
  void give_up_waiting() { judge_up_to(added_); }

 private:
  using Item = std::variant<Operation, std::shared_ptr<Node>>;

  void push(Item item);
  void judge_up_to(uint64_t overdue);
  // It needs `mutex_`.
  bool judge_first(bool is_overdue);

  std::mutex mutex_;
  std::deque<Item> items_;
  std::vector<Item> spent_;
  std::atomic<uint64_t> added_ = 0;
  std::atomic<uint64_t> judged_ = 0;
  bool has_gap_ = false;
};

DeviceQueue& device_queue();

}  // namespace kautopsy::pytorch
