#include "probe/faults/incidents.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/environment.h"
#include "base/printable.h"
#include "model/kinds.h"
#include "probe/check/open_check.h"
#include "probe/memory/captures.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_listed = 32;

// A node has the number of its graph's launch.
bool is_or_is_in(const LiveTask& part, const LiveTask& whole) {
  return part.id == whole.id || (part.graph && part.stream == whole.stream && part.launch == whole.launch);
}

}  // namespace

IncidentDraft::IncidentDraft(Cause what)
    : Defined(Incident{.id = next_id(), .cause = what, .time_ns = wall_clock_ns()}) {}

TaskState IncidentDraft::involve(const TaskRef& task, Progress progress) {
  // A launch can fault before the call that enqueued it has returned.
  recorder().tracker.record(task);
  if (task->on_stream && api.empty()) api = task->on_stream->runtime->api();
  return {refer_to(task), progress};
}

void IncidentDraft::blame(const TaskRef& task) {
  blamed_ = task;
  accused_.push_back(task);
  culprit = involve(task, task->progress).task;
}

void IncidentDraft::blame_one_of(std::span<const Observation> candidates) {
  std::vector<std::pair<TaskRef, Progress>> tasks;
  for (const auto& [flight, status] : candidates) {
    recorder().tracker.record(flight->task);
    std::vector<TaskRef> parts = flight->work->running_parts(*flight->task);
    if (parts.empty()) parts.push_back(flight->task);
    for (TaskRef& part : parts) tasks.emplace_back(std::move(part), status.progress);
  }
  if (tasks.size() == 1) {
    blame(tasks.front().first);
    return;
  }
  for (const auto& [task, progress] : tasks) suspect(task, progress);
}

void IncidentDraft::suspect(const TaskRef& task, Progress progress) {
  if (suspect_count++ >= max_listed) return;
  accused_.push_back(task);
  suspects.push_back(involve(task, progress));
}

void IncidentDraft::add_bystanders(std::span<const Observation> seen) {
  for (const auto& [flight, status] : seen) {
    const bool is_listed = std::ranges::any_of(
        accused_, [&task = *flight->task](const TaskRef& accused) { return is_or_is_in(*accused, task); });
    if (status.progress != Progress::running || is_listed || bystanders.size() == max_listed) continue;
    bystanders.push_back(involve(flight->task, status.progress));
  }
}

Id IncidentDraft::keep() {
  // A signal counts only if the program dies of it, and then its status tells.
  if (recorder().log.keep<Incident>(*this, needs) || severity_of(cause) != Severity::error || signal != 0)
    return id;
  const std::string culprit_text =
      blamed_ && blamed_->launch ? fmt::format("launch {} ({})", *blamed_->launch, printable(blamed_->op()))
                                 : "";
  say(fmt::format("error: {}: {}{}the details could not be written", kind_of(cause), culprit_text,
                  culprit_text.empty() ? "" : ": "));
  recorder().log.count_lost_error();
  return id;
}

store::Path IncidentDraft::keep_with_evidence(CaptureReason reason) {
  const std::vector<Observation> seen = recorder().tracker.observe(Tracker::Depth::runnable);
  const LiveTask* first = accused_.empty() ? nullptr : accused_.front().get();
  const auto whole = std::ranges::find_if(seen, [&](const Observation& one) {
    return first != nullptr && is_or_is_in(*first, *one.flight->task);
  });
  if (whole != seen.end()) first = whole->flight->task.get();
  for (const TaskRef& task : recorder().tracker.launches_before(first)) {
    const auto fresh = std::ranges::find(seen, task, [](const Observation& one) { return one.flight->task; });
    before.push_back(involve(task, fresh != seen.end() ? fresh->status.progress : task->progress.load()));
  }
  Evidence evidence{.incident = keep()};
  recorder().show_progress();

  if (cause != Cause::host_signal) {
    std::vector<store::DefinitionRef> located;
    if (address) locate(evidence, located);
    // Kept before the capture too, which is slow and can be cut short.
    if (!located.empty()) recorder().log.keep(evidence, located);
    if (blamed_ && blamed_->is_launch())
      capture(blamed_, recorder().tracker.snapshot_of(*blamed_).get(), reason, false, evidence);
    evidence.is_final = true;
    recorder().log.keep(evidence, located);
  }
  // The program may not live to see these end.
  for (const auto& [flight, status] : seen) {
    if (flight->accepted && flight->check) salvage_check(flight, status.progress);
    const bool has_started = status.progress != Progress::queued && flight->accepted;
    if (flight->capture_requested && has_started) capture_as_requested(*flight, false);
  }
  const auto& folder = recorder().log.folder();
  return folder && !evidence.capture.empty() ? folder->captures() / evidence.capture : store::Path();
}

// Places the culprit's memory, and whichever other memory is nearest to the faulting address.
void IncidentDraft::locate(Evidence& evidence, std::vector<store::DefinitionRef>& located) const {
  const auto place = [&](const Ref<Allocation>& allocation, uint64_t start) {
    evidence.placements.push_back({allocation->id, start});
    located.push_back(allocation);
  };
  Ref<Allocation> nearest;
  uint64_t nearest_start = 0;
  uint64_t least = UINT64_MAX;
  for (const auto& memory : recorder().memories.all()) {
    recorder().show_progress();
    const auto view = memory->host_view();
    if (!view) continue;
    const Ref<Allocation>& allocation = memory->allocation();
    if (blamed_ && blamed_->needed<Defined<Allocation>>(allocation->id)) {
      place(allocation, view->address);
    } else if (const uint64_t gap = distance_to(address.value_or(0), view->address, allocation->size);
               gap < least) {
      std::tie(least, nearest, nearest_start) = std::tuple(gap, allocation, view->address);
    }
  }
  if (nearest) place(nearest, nearest_start);
  // Shared memory can be freed under a launch, and then only its record knows where it was.
  for (const Ref<Allocation>& root : blamed_ ? roots_of(*blamed_) : std::vector<Ref<Allocation>>()) {
    if (root->address == 0 || std::ranges::count(evidence.placements, root->id, &Placement::allocation) > 0)
      continue;
    place(root, root->address);
    evidence.placements.back().was_freed = true;
  }
}

}  // namespace kautopsy::probe
