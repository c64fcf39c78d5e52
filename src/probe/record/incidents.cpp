#include "probe/incidents.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/environment.h"
#include "base/printable.h"
#include "model/kinds.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_listed = 32;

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

void IncidentDraft::accuse(std::span<const Suspect> candidates, uint64_t unlisted, bool may_be_another) {
  if (candidates.size() == 1 && unlisted == 0 && !may_be_another) {
    blame(candidates.front().task);
    return;
  }
  for (const auto& [task, progress] : candidates) suspect(task, progress);
  suspect_count += unlisted;
}

void IncidentDraft::blame_one_of(std::span<const Observation> candidates) {
  std::vector<Suspect> tasks;
  for (const auto& [flight, status] : candidates) {
    recorder().tracker.record(flight->task);
    std::vector<TaskRef> parts = flight->work->running_parts(*flight->task);
    if (parts.empty()) parts.push_back(flight->task);
    for (TaskRef& part : parts) tasks.push_back({std::move(part), status.progress});
  }
  accuse(tasks);
}

void IncidentDraft::add_history(std::span<const TaskRef> tasks, const LiveTask* until,
                                std::span<const Observation> fresh) {
  std::map<Id, TaskRef> listed;
  std::map<Id, TaskRef> elsewhere;
  for (const TaskRef& task : tasks) {
    if (!task->is_launch() || !task->recorded || (until != nullptr && task->id >= until->id)) continue;
    auto& newest = until != nullptr && task->stream == until->stream ? listed : elsewhere;
    newest.emplace(task->id, task);
    if (newest.size() > launches_shown_before) newest.erase(newest.begin());
  }
  for (auto other = elsewhere.rbegin(); other != elsewhere.rend() && listed.size() < launches_shown_before;
       ++other)
    listed.insert(*other);
  for (const TaskRef& task : std::views::values(listed)) {
    const auto seen = std::ranges::find(fresh, task, [](const Observation& one) { return one.flight->task; });
    before.push_back(involve(task, seen != fresh.end() ? seen->status.progress : task->progress.load()));
  }
}

void IncidentDraft::suspect(const TaskRef& task, Progress progress) {
  if (suspect_count++ >= max_listed) return;
  accused_.push_back(task);
  suspects.push_back(involve(task, progress));
}

void IncidentDraft::add_bystanders(std::span<const Observation> seen) {
  for (const auto& [flight, status] : seen) {
    const bool is_listed = std::ranges::any_of(
        accused_, [&task = *flight->task](const TaskRef& accused) { return accused->is_or_is_in(task); });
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

}  // namespace kautopsy::probe
