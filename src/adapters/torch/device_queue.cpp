#include "torch/device_queue.h"

#include "probe/threads.h"
#include "torch/device/streams.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

constexpr uint64_t max_waiting = 4096;

template <class Visit>
void for_each_waiting_readout(Operation& operation, const Visit& visit) {
  for (Side& side : operation.sides) {
    for (Readout* readout : {&side.before, &side.after}) {
      if (readout->ticket) visit(*readout, *readout->ticket);
    }
  }
}

// Returns whether all of its results are there.
bool collect(Operation& operation) {
  bool is_whole = true;
  for_each_waiting_readout(operation, [&](Readout& readout, const Ticket& ticket) {
    is_whole = is_whole && ticket.stream->has_reached(ticket.position);
    if (!is_whole) return;
    ticket.collect(ticket, readout);
    readout.ticket.reset();
  });
  return is_whole;
}

bool has_failed_device(Operation& operation) {
  bool has_failed = false;
  for_each_waiting_readout(operation, [&](Readout&, const Ticket& ticket) {
    has_failed = has_failed || ticket.stream->health().has_failed();
  });
  return has_failed;
}

bool may_be_error(const Side& side) {
  return side.after.count(Special::nan) + side.after.count(Special::posinf) > 0;
}

}  // namespace

void DeviceQueue::add(Operation operation, bool is_urgent) {
  if (is_urgent) {
    for_each_waiting_readout(operation, [](Readout&, const Ticket& ticket) {
      if (!ticket.stream->has_reached(ticket.position)) ticket.stream->synchronize();
    });
  }
  if (collect(operation)) {
    // The tensors are here only now, and a finding needs them.
    if (is_urgent || std::ranges::any_of(operation.sides, may_be_error)) flush();
    judge();
    if (is_empty()) {
      conclude(operation);
      lineage().sweep(added_, judged_, services().storage_is_alive);
      return;
    }
  }
  operation.deepen = nullptr;
  operation.save = nullptr;
  push(std::move(operation));
}

void DeviceQueue::add(std::shared_ptr<Node> node) {
  // The formula has returned, so the storages that are still there are its results.
  std::erase_if(node->candidates, [](const probe::MemoryRef& storage) {
    return !services().storage_is_alive(storage.holder.get());
  });
  if (is_empty()) {
    conclude(*node);
  } else {
    push(std::move(node));
  }
}

void DeviceQueue::push(Item item) {
  {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    probe::count_open_inspections(1);
    ++added_;
  }
  added_ - judged_ > max_waiting ? flush() : judge();
}

bool DeviceQueue::judge_first(bool is_overdue) {
  if (items_.empty()) return false;
  if (auto* operation = std::get_if<Operation>(&items_.front())) {
    // Asked first, since results can still arrive up to the fault.
    const bool has_failed = has_failed_device(*operation);
    if (collect(*operation)) {
      operation->follows_gap = operation->follows_gap || has_gap_;
      conclude(*operation);
    } else if (has_failed || is_overdue) {
      has_gap_ = true;
      probe::unchecked("", has_failed ? "the operators that a device's fault cut off were not inspected"
                                      : "some operators were not inspected, since their device stood still");
    } else {
      return false;
    }
  } else {
    conclude(*std::get<std::shared_ptr<Node>>(items_.front()));
  }
  spent_.push_back(std::move(items_.front()));
  items_.pop_front();
  probe::count_open_inspections(-1);
  ++judged_;
  return true;
}

void DeviceQueue::judge_up_to(uint64_t overdue) {
  if (added_ == 0) return;
  std::vector<Item> spent;
  const std::lock_guard lock(mutex_);
  while (judge_first(judged_ < overdue)) {
  }
  if (spent_.empty()) return;
  spent.swap(spent_);
  lineage().sweep(added_, judged_, services().storage_is_alive);
}

void DeviceQueue::judge() { judge_up_to(0); }

void DeviceQueue::judge_aside() {
  // Whoever holds the lock is judging them.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  while (lock.owns_lock() && judge_first(false)) {
  }
}

void DeviceQueue::flush() {
  if (is_empty()) return;
  const uint64_t awaited = added_;
  for (DeviceStream* stream : all_streams()) {
    if (!stream->has_reached(stream->position())) stream->catch_up();
  }
  judge_up_to(awaited);
}

DeviceQueue& device_queue() { return probe::PerProcess<DeviceQueue>::get(); }

}  // namespace kautopsy::pytorch
