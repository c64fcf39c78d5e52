#include "analysis/activity.h"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
#include <utility>

#include "analysis/inspections.h"
#include "analysis/resolver.h"
#include "store/blobs.h"

namespace kautopsy::analysis {
namespace {

constexpr size_t shown_per_stream = 4;
constexpr size_t shown_in_flight = 64;
constexpr size_t shown_newest = 5;

// The last that was recorded of each task. Sorted lists take 8 bytes a task.
class ProgressIndex {
 public:
  explicit ProgressIndex(Recording& recording) {
    recording.for_each_journal_segment([this](store::Segment& segment) {
      for (const ProgressReport& report : segment.all<ProgressReport>()) {
        for (const auto list : lists)
          (all_.*list).insert((all_.*list).end(), (report.*list).begin(), (report.*list).end());
      }
    });
    for (const auto list : lists) std::ranges::sort(all_.*list);
  }

  Progress of(Id task) const {
    if (std::ranges::binary_search(all_.complete, task)) return Progress::complete;
    if (std::ranges::binary_search(all_.failed, task)) return Progress::failed;
    return std::ranges::binary_search(all_.running, task) ? Progress::running : Progress::unknown;
  }

 private:
  static constexpr std::array lists{&ProgressReport::running, &ProgressReport::complete,
                                    &ProgressReport::failed};
  ProgressReport all_;
};

// A segment with its definitions, which are decoded only if a task in it is wanted.
class SegmentReader {
 public:
  SegmentReader(store::Segment& segment, const Recording& recording, Symbols& symbols)
      : segment_(segment),
        resolver_(catalog_, store::BlobFolder(recording.folder.journal()), recording, symbols) {}

  std::optional<TaskView> view(const store::Record& record, Progress progress) {
    auto task = segment_.decoded<Task>(record);
    return task ? std::optional(view(std::move(*task), progress)) : std::nullopt;
  }

  TaskView view(Task task, Progress progress) {
    if (!std::exchange(has_definitions_, true)) catalog_.add_definitions(segment_);
    return resolver_.task(std::move(task), progress);
  }

 private:
  store::Segment& segment_;
  store::Catalog catalog_;
  Resolver resolver_;
  bool has_definitions_ = false;
};

// The inspected launches whose own records have aged out.
std::vector<Id> only_inspected(Recording& recording, const Inspections& inspections) {
  const std::vector<Id>& all = inspections.tasks();
  if (all.empty()) return {};
  std::vector<Id> kept;
  recording.for_each_journal_segment([&](store::Segment& segment) {
    for (const store::Record& record : segment.records()) {
      if (record.is<Task>()) kept.push_back(store::outline_of(record.payload).id);
    }
  });
  std::ranges::sort(kept);
  std::vector<Id> aged;
  std::ranges::set_difference(all, kept, std::back_inserter(aged));
  return aged;
}

}  // namespace

Activity read_activity(Recording& recording, Symbols& symbols) {
  const ProgressIndex progress(recording);
  Activity activity;
  std::unordered_map<Id, size_t> shown;
  std::map<Id, TaskView> repeated;
  Id oldest_kept = UINT64_MAX;
  recording.for_each_journal_segment([&](store::Segment& segment) {
    SegmentReader reader(segment, recording, symbols);
    for (StillInFlight& still : segment.all<StillInFlight>()) {
      const Id id = still.task.id;
      if (has_ended(progress.of(id)) || (repeated.size() == shown_in_flight && !repeated.contains(id)))
        continue;
      repeated.insert_or_assign(id, reader.view(std::move(still.task), still.progress));
    }
    std::vector<const store::Record*> launches;
    for (const store::Record& record : segment.records()) {
      if (!record.is<Task>()) continue;
      const store::TaskOutline task = store::outline_of(record.payload);
      if (task.kind == TaskKind::launch) launches.push_back(&record);
      oldest_kept = std::min(oldest_kept, task.id);
      const Progress state = progress.of(task.id);
      if (has_ended(state)) continue;
      activity.in_flight_count += task.kind != TaskKind::gate ? 1 : 0;
      activity.launches_in_flight += task.kind == TaskKind::launch ? 1 : 0;
      if (activity.in_flight.size() == shown_in_flight) continue;
      if (shown[task.stream]++ >= shown_per_stream && state != Progress::running) continue;
      if (auto view = reader.view(record, state)) activity.in_flight.push_back(std::move(*view));
    }
    activity.launches_kept += launches.size();
    for (const store::Record* record : std::span(launches).last(std::min(launches.size(), shown_newest))) {
      if (auto view = reader.view(*record, progress.of(store::outline_of(record->payload).id)))
        activity.newest.push_back(std::move(*view));
      if (activity.newest.size() > shown_newest) activity.newest.erase(activity.newest.begin());
    }
  });
  if (activity.launches_kept < recording.counter(store::Counter::launches))
    activity.launches_kept += only_inspected(recording, Inspections(recording, symbols)).size();
  repeated.erase(repeated.lower_bound(oldest_kept), repeated.end());
  auto position = activity.in_flight.begin();
  for (auto& [id, aged_out] : repeated) {
    ++activity.in_flight_count;
    activity.launches_in_flight += aged_out.task.launch ? 1 : 0;
    position = activity.in_flight.insert(position, std::move(aged_out)) + 1;
  }
  return activity;
}

void walk_journal(Recording& recording, Symbols& symbols, const JournalVisitor& visitor) {
  const std::optional<ProgressIndex> progress =
      visitor.on_task ? std::optional(ProgressIndex(recording)) : std::nullopt;
  std::optional<Inspections> inspections;
  if (visitor.on_task && visitor.launches) {
    for (const Id task : only_inspected(recording, inspections.emplace(recording, symbols))) {
      if (const auto view = inspections->launch(task); view && view->task.launch) visitor.on_task(*view);
    }
  }
  std::set<Id> programs_seen;
  recording.for_each_journal_segment([&](store::Segment& segment) {
    for (Program& program : visitor.on_program ? segment.all<Program>() : std::vector<Program>()) {
      if (!programs_seen.insert(program.id).second) continue;
      ProgramView view = program_view(std::move(program), store::BlobFolder(recording.folder.journal()),
                                      [&](const std::string& problem) {
                                        if (!recording.is_alive()) recording.damage.insert(problem);
                                      });
      view.process = recording.process->pid;
      visitor.on_program(view);
    }
    SegmentReader reader(segment, recording, symbols);
    for (const store::Record& record : segment.records()) {
      if (!progress || !record.is<Task>()) continue;
      const store::TaskOutline task = store::outline_of(record.payload);
      if ((task.kind == TaskKind::launch) != visitor.launches) continue;
      auto view = inspections ? inspections->launch(task.id) : std::nullopt;
      if (!view) view = reader.view(record, progress->of(task.id));
      if (view && (!view->is_kernel() || has_ended(progress->of(task.id))))
        view->progress = progress->of(task.id);
      if (view) visitor.on_task(*view);
    }
  });
}

}  // namespace kautopsy::analysis
