#include "probe/inspect/memory_history.h"

#include <algorithm>

#include "probe/record/order.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_known_readings = 32;
constexpr size_t max_writers = 64;
constexpr size_t max_rivals = 32;

bool may_overlap_in_time(const LiveTask& earlier, const LiveTask& task) {
  return &earlier != &task && !is_over(earlier) && !is_surely_before(earlier, task);
}

void add_rival(const std::shared_ptr<Rivals>& rivals, Rival rival) {
  if (rivals && rivals->size() < max_rivals) rivals->push_back(std::move(rival));
}

}  // namespace

bool is_over(const LiveTask& task) {
  const Stage stage = task.stage;
  return stage == Stage::uninspected ? has_ended(task.progress) || task.confirmed : stage == Stage::concluded;
}

PlannedRef MemoryHistory::recall(const Extent& extent, Depth depth, const LiveTask& task) const {
  // What waits for the host can be overtaken by a write that is yet to be submitted.
  if (!task.gates.empty()) return nullptr;
  for (const Known& known : known_) {
    if (known.extent != extent || !known.reading->depth.covers(depth)) continue;
    if (known.reading->is_done ? known.reading->contents.problem.empty()
                               : !is_over(*known.task) && is_surely_before(*known.task, task))
      return known.reading;
  }
  return nullptr;
}

void MemoryHistory::remember(const Extent& extent, const PlannedRef& reading, const TaskRef& task,
                             uint64_t version) {
  if (version != version_ || !task->gates.empty()) return;
  std::erase_if(known_, [&](const Known& known) { return known.extent == extent; });
  if (known_.size() == max_known_readings) known_.erase(known_.begin());
  known_.push_back({extent, reading, task});
}

void MemoryHistory::forget(Range range) {
  ++version_;
  std::erase_if(known_, [&](const Known& known) { return known.extent.range().overlaps(range); });
}

bool MemoryHistory::is_contested(Range range, const LiveTask& task) const {
  const auto contests = [&](const Writer& writer) {
    return writer.range.overlaps(range) && may_overlap_in_time(*writer.task, task);
  };
  return !write_maps_.empty() || (unlisted_writer_ && may_overlap_in_time(*unlisted_writer_, task)) ||
         std::ranges::any_of(writers_, contests);
}

void MemoryHistory::add_write(const TaskRef& task, Range range, const std::shared_ptr<Rivals>& rivals) {
  forget(range);
  // A writer that this one follows and covers says nothing more to later tasks.
  std::erase_if(writers_, [&](const Writer& writer) {
    const bool is_covered = range.begin <= writer.range.begin && writer.range.end <= range.end;
    return is_over(*writer.task) || (is_covered && is_surely_before(*writer.task, *task));
  });
  for (const Writer& writer : writers_) {
    if (!writer.range.overlaps(range) || !may_overlap_in_time(*writer.task, *task)) continue;
    add_rival(rivals, {writer.task, &provenance, writer.range});
    add_rival(writer.rivals.lock(), {task, &provenance, range});
  }
  if (unlisted_writer_ && may_overlap_in_time(*unlisted_writer_, *task))
    add_rival(rivals, {unlisted_writer_, &provenance, range});
  for (const Rival& map : write_maps_) {
    if (map.task != task) add_rival(rivals, map);
  }
  writers_.push_back({task, range, rivals});
  if (writers_.size() <= max_writers) return;
  unlisted_writer_ = std::move(writers_.front().task);
  writers_.pop_front();
}

void MemoryHistory::map(const TaskRef& task, Range range, bool for_writing) {
  if (!for_writing) {
    ++read_maps_;
  } else if (write_maps_.size() < max_writers) {
    write_maps_.push_back({task, &provenance, range});
  }
}

// Which mapping ends is not known, so those for writing are taken to end last.
void MemoryHistory::unmap() {
  if (read_maps_ > 0) {
    --read_maps_;
    return;
  }
  if (!write_maps_.empty()) write_maps_.erase(write_maps_.begin());
  forget({0, UINT64_MAX});
}

}  // namespace kautopsy::probe
