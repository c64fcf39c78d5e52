#include "analysis/excerpt.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/environment.h"
#include "store/block_schema.h"
#include "store/control_channel.h"
#include "store/journal.h"
#include "store/operator_schema.h"
#include "store/watch_schema.h"

namespace kautopsy::analysis {
namespace {

namespace fs = std::filesystem;
using store::Counter;
using store::Path;
using store::Record;
using store::Segment;

constexpr std::array running_totals{Counter::launches, Counter::launches_checked, Counter::lost_records,
                                    Counter::lost_errors};

Excerpt::Position end_of(const Path& journal) {
  const auto segments = store::list_segments(journal);
  if (segments.empty()) return {};
  const auto& [number, file] = *segments.rbegin();
  return {number, Segment(file).records().size()};
}

// The files that are shared in this way never change.
void share_file(const Path& file, const Path& folder) {
  store::create_private_folders(folder);
  std::error_code error;
  fs::create_hard_link(file, folder / file.filename(), error);
  if (error && fs::exists(file)) fs::copy_file(file, folder / file.filename());
}

void share_folder(const Path& from, const Path& to, const std::function<bool(const Path&)>& is_wanted = {}) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(from, ignored)) {
    if (store::Draft::is_draft(entry) || (is_wanted && !is_wanted(entry))) continue;
    if (entry.is_directory(ignored)) {
      share_folder(entry, to / entry.path().filename());
    } else {
      share_file(entry, to);
    }
  }
}

// Of the records before the mark, it leaves out those that tell of an event. The others may be needed later.
class ProcessCopy {
 public:
  ProcessCopy(const Recording& source, Excerpt::Mark mark) : source_(source), mark_(std::move(mark)) {}

  uint64_t since_mark(Counter counter) {
    return source_.counter(counter) - std::min(source_.counter(counter), mark_.counts[counter]);
  }

  void write(const store::ProcessFolder& target, std::vector<Unchecked> gaps) {
    store::create_private_folders(target.path);
    if (const uint64_t open =
            source_.counter(Counter::inspections_open) + source_.counter(Counter::checks_open);
        open != 0 && source_.is_alive()) {
      gaps.push_back({"", fmt::format("the block ended before {} of its launches could be inspected", open)});
    }
    gaps_ = std::move(gaps);
    if (mark_.had_reached_limit) {
      gaps_.push_back({"",
                       "an earlier part of the program has reached --max-findings or --disk-budget, "
                       "so inspection had stopped before the block"});
    }
    copy(source_.folder.journal(), target.journal(), mark_.journal, &ProcessCopy::keeps_launch_record);
    copy(source_.folder.inspections(), target.inspections(), mark_.inspections,
         &ProcessCopy::keeps_launch_record);
    copy(source_.folder.findings(), target.findings(), mark_.findings, &ProcessCopy::keeps_finding_record);
    share_folder(source_.folder.captures(), target.captures(),
                 [this](const Path& capture) { return captures_.contains(capture.filename()); });
    if (!tensors_.empty()) {
      share_folder(source_.folder.tensors(), target.tensors(), [this](const Path& file) {
        return !store::is_hash(file.stem().native()) || tensors_.contains(file.stem());
      });
    }
    write_counters(target);
  }

 private:
  using Filter = bool (ProcessCopy::*)(Segment&, const Record&, bool is_new);

  void copy(const Path& from, const Path& to, Excerpt::Position begin, Filter keeps) {
    const bool is_findings = from == source_.folder.findings();
    for (const auto& [number, file] : store::list_segments(from)) {
      if (number < begin.segment && !is_findings) continue;
      Segment segment(file);
      store::Batch batch;
      Excerpt::Position position{number, 0};
      for (const Record& record : segment.records()) {
        if ((this->*keeps)(segment, record, position >= begin)) batch.add_raw(record.type, record.payload);
        ++position.record;
      }
      // A live journal may have deleted the segment since it was listed.
      if (!segment.problem().empty() && fs::exists(file)) gaps_.push_back({"", segment.problem()});
      if (is_findings) {
        for (const Unchecked& gap : std::exchange(gaps_, {})) batch.add(gap);
      }
      store::create_private_folders(to);
      batch.save(store::segment_path(to, number));
    }
    share_folder(from / "blobs", to / "blobs");
  }

  bool keeps_launch_record(Segment& segment, const Record& record, bool is_new) {
    if (!is_new) {
      return !record.is<Task>() && !record.is<ProgressReport>() && !record.is<StillInFlight>() &&
             !record.is<JoinedCollective>() && !record.is<Inspection>();
    }
    if (!record.is<Inspection>()) return true;
    for (const Tensor& tensor : segment.decoded<Inspection>(record).value_or(Inspection{}).tensors) {
      for (const auto& contents : {tensor.before, tensor.after}) {
        if (contents && contents->is_saved) tensors_.insert(contents->hash);
      }
    }
    return true;
  }

  bool keeps_finding_record(Segment& segment, const Record& record, bool is_new) {
    if (!is_new) return !record.is<Incident>() && !record.is<Unchecked>() && !record.is<WatchChange>();
    if (record.is<Evidence>())
      captures_.insert(Path(segment.decoded<Evidence>(record).value_or(Evidence{}).capture).filename());
    // The copy cannot tell a signal that the program has outlived, since it looks as if that had ended.
    return !record.is<Incident>() || source_.stands(segment.decoded<Incident>(record).value_or(Incident{}));
  }

  void write_counters(const store::ProcessFolder& target) {
    store::CounterWriter counters(target.counters());
    for (uint32_t index = 0; index < store::counter_count; ++index)
      counters.set(static_cast<Counter>(index), source_.counter(static_cast<Counter>(index)));
    for (const Counter total : running_totals) counters.set(total, since_mark(total));
    counters.set(Counter::journal_first,
                 std::max(source_.counter(Counter::journal_first), mark_.journal.segment));
    counters.set(Counter::inspections_first, mark_.inspections.segment);
    if (source_.is_alive()) counters.set(Counter::exited, 1);
  }

  const Recording& source_;
  Excerpt::Mark mark_;
  std::vector<Unchecked> gaps_;
  std::set<Path> captures_;
  std::set<Path> tensors_;
};

}  // namespace

Excerpt::Excerpt(store::RunDirectory source, uint32_t watcher)
    : source_(std::move(source)), watcher_(watcher) {
  for (const store::ProcessFolder& folder : source_.processes()) {
    const Recording recording(folder);
    if (!recording.is_alive()) {
      left_out_.insert(folder.path);
    } else if (includes(recording)) {
      Mark mark{end_of(folder.findings()), end_of(folder.journal()), end_of(folder.inspections())};
      for (const Counter total : running_totals) mark.counts[total] = recording.counter(total);
      const ProcessStatus status = store::read_status(folder).value_or(ProcessStatus{});
      mark.had_reached_limit = status.has_reached_max_findings || status.has_reached_disk_budget;
      marks_.emplace(folder.path, std::move(mark));
    }
  }
}

bool Excerpt::is_watcher(const Recording& recording) const {
  return recording.process->pid == watcher_ && recording.process->host == host_name();
}

bool Excerpt::is_watcher_alive() const {
  return std::ranges::any_of(source_.processes(), [this](const store::ProcessFolder& folder) {
    const Recording recording(folder);
    return is_watcher(recording) && recording.is_alive();
  });
}

bool Excerpt::includes(const Recording& recording) const {
  if (is_watcher(recording)) return true;
  const auto names_watcher = [this](const store::Watchers& watchers) {
    return fmt::format(" {} ", watchers.pids).find(fmt::format(" {} ", watcher_)) != std::string::npos;
  };
  return recording.process->host == host_name() &&
         std::ranges::any_of(
             Segment(store::segment_path(recording.folder.findings(), 0)).all<store::Watchers>(),
             names_watcher);
}

void Excerpt::copy_to(const store::RunDirectory& target, std::span<const Unchecked> gaps) const {
  target.join();
  for (const store::ProcessFolder& folder : source_.processes()) {
    if (left_out_.contains(folder.path)) continue;
    const Recording recording(folder);
    if (!includes(recording)) continue;
    const auto mark = marks_.find(folder.path);
    ProcessCopy copy(recording, mark != marks_.end() ? mark->second : Mark{});
    const bool was_idle = mark != marks_.end() && copy.since_mark(Counter::launches) == 0;
    if (was_idle && !is_watcher(recording)) continue;
    // Other ranks may be reading the same run.
    const store::Draft draft(target.path());
    copy.write({draft.path()}, {gaps.begin(), is_watcher(recording) ? gaps.end() : gaps.begin()});
    fs::remove_all(target.path() / folder.path.filename());
    draft.publish(target.path() / folder.path.filename());
  }
}

}  // namespace kautopsy::analysis
