#include "probe/record/precedence.h"

#include <algorithm>

namespace kautopsy::probe {
namespace {

// Forgetting one costs a second scan, or a suspect more.
constexpr size_t max_predecessors = 64;

void merge_predecessor(Predecessors& into, Predecessor added) {
  const auto known = std::ranges::find(into, added.scope, &Predecessor::scope);
  if (known != into.end()) {
    known->newest = std::max(known->newest, added.newest);
  } else if (into.size() < max_predecessors) {
    into.push_back(added);
  } else if (const auto oldest = std::ranges::min_element(into, {}, &Predecessor::newest);
             oldest->newest < added.newest) {
    *oldest = added;
  }
}

}  // namespace

void Precedence::add(const Flight& flight) {
  LiveTask& task = *flight.task;
  std::shared_ptr<const Predecessors>& shared = by_stream_[task.stream];
  const bool in_order = task.on_stream->in_order;
  task.predecessors = shared;
  if (flight.after.empty() && (in_order || !flight.follows_all)) return;
  Predecessors all = shared ? *shared : Predecessors();
  if (flight.follows_all) merge_predecessor(all, {task.stream, task.id});
  for (const TaskRef& other : flight.after) {
    if (!other->on_stream) continue;
    merge_predecessor(all, {other->on_stream->in_order ? other->stream : other->id, other->id});
    if (!other->predecessors) continue;
    for (const Predecessor& theirs : *other->predecessors) merge_predecessor(all, theirs);
  }
  task.predecessors = std::make_shared<const Predecessors>(std::move(all));
  if (in_order || flight.precedes_all) shared = task.predecessors;
}

bool Precedence::is_before(const LiveTask& earlier, const LiveTask& later) {
  // Two threads that share a stream can reach the driver in either order.
  if (!earlier.issued.load(std::memory_order_acquire)) return false;
  if (earlier.stream == later.stream && later.on_stream->in_order) return true;
  return later.predecessors && std::ranges::any_of(*later.predecessors, [&](const Predecessor& known) {
           return known.scope == earlier.id || (known.scope == earlier.stream && known.newest >= earlier.id);
         });
}

}  // namespace kautopsy::probe
