// The end of inspections.
#include <algorithm>
#include <ranges>
#include <set>

#include "probe/inspect/inspector.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

Progress progress_of(const PlannedInspection& inspection) {
  Progress all = Progress::complete;
  for (const auto& command : std::views::reverse(inspection.commands)) {
    const Progress progress = command->status().progress;
    if (!has_ended(progress)) return progress;
    if (progress == Progress::failed) all = progress;
  }
  return all;
}

}  // namespace

std::vector<InspectionRef> Inspector::candidates(Id stream, bool is_thorough) {
  constexpr ptrdiff_t batch_size = 64;
  const std::lock_guard lock(mutex_);
  const std::deque<InspectionRef>& waiting = pending_.at(stream);
  if (waiting.empty()) return {};
  const bool takes_all = is_thorough && !waiting.front()->inspected_.launch->on_stream->in_order;
  return {waiting.begin(),
          waiting.begin() + (takes_all ? std::ssize(waiting) : std::min(std::ssize(waiting), batch_size))};
}

bool Inspector::take_ended(Id stream, bool is_thorough, std::vector<Ended>& ended) {
  const size_t known = ended.size();
  for (InspectionRef& inspection : candidates(stream, is_thorough)) {
    const Progress progress = progress_of(*inspection);
    if (has_ended(progress)) {
      ended.push_back({std::move(inspection), progress});
    } else if (inspection->inspected_.launch->on_stream->in_order) {
      break;
    }
  }
  const std::lock_guard lock(mutex_);
  std::deque<InspectionRef>& waiting = pending_.at(stream);
  for (const Ended& one : std::span(ended).subspan(known))
    waiting.erase(std::ranges::find(waiting, one.inspection));
  return ended.size() > known;
}

std::vector<Inspector::Ended> Inspector::take_ended(bool is_thorough) {
  std::vector<Ended> ended;
  const size_t most = 2 * pending_count_;
  // One that has ended proves that those it waited for have too, if only just now. So ask again.
  for (bool polls_again = true; polls_again;) {
    std::vector<Id> streams;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(pending_, [](const auto& entry) { return entry.second.empty(); });
      for (const auto& [stream, waiting] : pending_) streams.push_back(stream);
    }
    polls_again = false;
    for (const Id stream : streams) polls_again = take_ended(stream, is_thorough, ended) || polls_again;
    // A program that keeps launching must not keep us here.
    polls_again = polls_again && ended.size() < most;
  }
  std::ranges::sort(ended, {}, [](const Ended& one) { return one.inspection->inspected_.launch->id; });
  return ended;
}

void Inspector::poll(bool is_thorough) {
  if (pending_count_ == 0) return;
  // Declared before the lock: letting go of an inspection calls the driver, which may call the program.
  std::vector<Ended> ended;
  const std::lock_guard lock(poll_mutex_);
  is_concluding_ = true;
  const std::shared_ptr<void> done(nullptr, [this](void*) { is_concluding_ = false; });
  ended = take_ended(is_thorough);
  for (const auto& [inspection, progress] : ended) {
    LiveTask& launch = *inspection->inspected_.launch;
    if (inspection->was_launched_ && launch.stage != Stage::concluded) {
      if (progress == Progress::complete && !inspection->is_taken_in_place && !launch.was_cancelled()) {
        inspection->take(LaunchInspection::Moment::before);
        inspection->take(LaunchInspection::Moment::after);
      } else if (!launch.was_cancelled()) {
        unchecked(launch.op(), "a launch was not inspected, since the device failed");
      }
    }
    close(launch);
    bytes_held_ -= inspection->bytes_held;
    --pending_count_;
  }
}

void Inspector::close(LiveTask& launch) noexcept {
  if (launch.stage.exchange(Stage::concluded) != Stage::concluded) recorder().log.count_open_inspections(-1);
}

std::vector<InspectionRef> Inspector::unfinished() {
  std::vector<InspectionRef> found;
  const std::lock_guard lock(mutex_);
  for (const InspectionRef& inspection : pending_ | std::views::values | std::views::join) {
    const LiveTask& launch = *inspection->inspected_.launch;
    if (inspection->was_launched_ && launch.stage != Stage::concluded && !launch.open_gate())
      found.push_back(inspection);
  }
  return found;
}

void Inspector::finish() {
  for (const InspectionRef& inspection : unfinished()) {
    for (const auto& command : inspection->commands) command->flush();
  }
  wait_until(patience_at_exit, [this] {
    recorder().tracker.poll(Tracker::Depth::everything);
    return unfinished().empty();
  });
}

void Inspector::report_unfinished() {
  std::set<std::string> ops;
  // Another thread may be in the middle of some.
  constexpr auto patience = std::chrono::seconds(60);
  if (!wait_until(patience, [this] { return !is_concluding_; })) ops.insert("");
  for (const InspectionRef& inspection : unfinished()) ops.insert(inspection->inspected_.launch->op());
  for (const std::string& op : ops)
    unchecked(op, "a launch was not inspected, since the program ended before it did");
}

}  // namespace kautopsy::probe
