#include "probe/record/order.h"

#include <fmt/core.h>

#include <map>

#include "probe/probe.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "probe/threads.h"

namespace kautopsy::probe {

namespace {

std::atomic<bool> has_sought_races;

}  // namespace

// Everything up to `newest` in a stream, or just one task if that is the scope.
struct Predecessor {
  Id scope;
  Id newest;
};
using Predecessors = std::vector<Predecessor>;

// All that has ended before some task starts.
struct Past {
  static constexpr size_t most_gates = 256;
  static constexpr size_t most_facts = 256;
  // There, forgetting one costs only a second scan, or a suspect more.
  static constexpr size_t most_facts_for_inspection = 64;

  Predecessors known;
  Id everything_until = 0;     // assumed, where facts are missing or were too many
  std::vector<TaskRef> gates;  // that were open, and bring what the host knows when it closes them

  bool proves(const LiveTask& task) const {
    return std::ranges::any_of(known, [&](const Predecessor& one) {
      return one.scope == task.id || (one.scope == task.stream && one.newest >= task.id);
    });
  }

  bool has(const LiveTask& task) const { return task.id <= everything_until || proves(task); }

  void add(Predecessor added) {
    const auto same = std::ranges::find(known, added.scope, &Predecessor::scope);
    if (same != known.end()) {
      same->newest = std::max(same->newest, added.newest);
    } else if (known.size() < (has_sought_races ? most_facts : most_facts_for_inspection)) {
      known.push_back(added);
    } else {
      Predecessor& oldest = *std::ranges::min_element(known, {}, &Predecessor::newest);
      if (oldest.newest < added.newest) std::swap(oldest, added);
      add_everything(added.newest);
    }
  }

  void add_everything(Id until) { everything_until = std::max(everything_until, until); }

  void add(const Past* other) {
    if (other == nullptr) return;
    add_everything(other->everything_until);
    for (const Predecessor& one : other->known) add(one);
    for (const TaskRef& gate : other->gates) add_gate(gate);
  }

  void add_gate(const TaskRef& gate) {
    if (gate->past || has_ended(gate->progress)) {
      add(gate->past.get());
    } else if (gates.size() == most_gates) {
      everything_until = UINT64_MAX;
    } else if (std::ranges::count(gates, gate) == 0) {
      gates.push_back(gate);
    }
  }

  void add_with_past(const LiveTask& task) {
    if (task.on_stream) add(Predecessor{task.on_stream->in_order ? task.stream : task.id, task.id});
    add(task.past.get());
  }
};

namespace {

struct StreamPast {
  std::shared_ptr<const Past> of_later;  // tasks
  Past of_any;                           // task so far, in a stream without order
};

struct TaskOrder {
  Mutex mutex;
  Past host;  // one for all threads, whose own synchronisation is out of sight
  std::map<Id, StreamPast> streams;
  bool has_given_up = false;

  void teach_host(const Past* past) {
    host.add(past);
    host.gates.clear();
  }
};

std::atomic<int> side_by_side;

TaskOrder& task_order() { return PerProcess<TaskOrder>::get(); }

template <class Action>
void change_order(const Action& action) {
  TaskOrder* order = PerProcess<TaskOrder>::peek();
  // Inspection does without the host's waits, since it sees tasks end.
  if (order == nullptr || !has_sought_races) return;
  const std::lock_guard lock(order->mutex);
  action(*order);
}

bool share_an_order(const LiveTask& one, const LiveTask& other) {
  return one.stream == other.stream && one.on_stream->in_order;
}

bool comes_after(const LiveTask& later, const LiveTask& earlier) {
  if (!later.past || later.past->has(earlier)) return true;
  return std::ranges::any_of(later.past->gates,
                             [&](const TaskRef& gate) { return !gate->past || gate->past->has(earlier); });
}

}  // namespace

bool follows_order() {
  if (!has_sought_races && is_tool_on(racecheck_tool)) has_sought_races = true;
  return has_sought_races;
}

void place_in_order(const Flight& flight) {
  LiveTask& task = *flight.task;
  TaskOrder& order = task_order();
  const bool seeks_races = follows_order();
  const std::lock_guard lock(order.mutex);
  StreamPast& stream = order.streams[task.stream];
  if (!seeks_races && flight.after.empty() && !flight.follows_all) {
    task.past = stream.of_later;
    return;
  }
  const auto past = std::make_shared<Past>(order.host);
  past->add(stream.of_later.get());
  if (flight.follows_unknown) past->add_everything(task.id - 1);
  if (flight.follows_all) {
    past->add(Predecessor{task.stream, task.id});
    past->add(&stream.of_any);
  }
  for (const TaskRef& other : flight.after) {
    if (other->kind == TaskKind::gate) {
      past->add_gate(other);
    } else {
      past->add_with_past(*other);
    }
  }
  task.past = past;
  if (seeks_races && past->everything_until == UINT64_MAX && !std::exchange(order.has_given_up, true))
    unchecked("", fmt::format("a command waited for more than {} user events at once, so races between "
                              "commands are no longer sought",
                              Past::most_gates));
  if (task.on_stream->in_order || flight.precedes_all) stream.of_later = past;
  if (task.on_stream->in_order || !seeks_races) return;
  Past any;
  any.add(&stream.of_any);
  any.add(past.get());
  stream.of_any = std::move(any);
}

void host_knows(const LiveTask& task) {
  change_order([&](TaskOrder& order) {
    order.host.add_with_past(task);
    order.host.gates.clear();
  });
}

void host_knows(const LiveStream& stream, Id before) {
  change_order([&](TaskOrder& order) {
    order.host.add(Predecessor{stream.id, before});
    const auto known = order.streams.find(stream.id);
    if (known == order.streams.end()) return;
    order.teach_host(known->second.of_later.get());
    order.teach_host(&known->second.of_any);
  });
}

void host_knows_everything() {
  change_order([](TaskOrder& order) { order.host.add_everything(next_id()); });
}

void pass_on_through(LiveTask& gate) {
  change_order([&](TaskOrder& order) { gate.past = std::make_shared<const Past>(order.host); });
}

bool is_surely_before(const LiveTask& earlier, const LiveTask& later) {
  // Two threads that share a stream can reach the driver in either order.
  if (!earlier.issued.load(std::memory_order_acquire)) return false;
  return share_an_order(earlier, later) || (later.past && later.past->proves(earlier));
}

bool is_known_to_host(const LiveTask& task) {
  const std::lock_guard lock(task_order().mutex);
  return task_order().host.has(task);
}

bool are_ordered(const LiveTask& one, const LiveTask& other) {
  const std::lock_guard lock(task_order().mutex);
  return share_an_order(one, other) || comes_after(one, other) || comes_after(other, one);
}

bool are_ordered_for_good(const LiveTask& one, const LiveTask& other) {
  return share_an_order(one, other) || !one.past || !other.past || one.past->has(other) ||
         other.past->has(one);
}

void count_stream(const LiveStream& stream, bool is_open) {
  const int width = stream.in_order ? 1 : 2;
  side_by_side += is_open ? width : -width;
  TaskOrder* order = PerProcess<TaskOrder>::peek();
  if (is_open || order == nullptr) return;
  const std::lock_guard lock(order->mutex);
  order->streams.erase(stream.id);
}

bool tasks_may_overlap() { return side_by_side > 1; }

}  // namespace kautopsy::probe
