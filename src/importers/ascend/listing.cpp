#include "importers/ascend/listing.h"

#include <fmt/core.h>

#include "config/values.h"
#include "importers/ascend/file.h"
#include "importers/ascend/opdebug.h"
#include "importers/formats/bounds.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

class Lister {
 public:
  Lister(const DumpFolder& folder, ProcessWriter& writer) : folder_(folder), writer_(writer) {}

  std::vector<ListedExecution> list() {
    if (!folder_.mapping.empty())
      guarded(folder_.mapping, [&](const Path& file) { mapping_ = NameMapping(file, writer_.progress()); });
    for (const std::string& name : folder_.operators)
      guarded(name, [&](const Path& file) { add_file(file); });
    for (const std::string& name : folder_.tables) {
      guarded(name, [&](const Path& file) {
        read_statistics(file, true, writer_, [&](StatisticsRow row) {
          if (row.has_own_time) {
            timed_rows_.push_back(std::move(row));
          } else {
            add_row(std::move(row));
          }
        });
      });
    }
    guarded(folder_.tables.empty() ? "" : folder_.tables.front(),
            [&](const Path& /*file*/) { add_timed_rows(); });
    std::ranges::stable_sort(listed_, {}, [](const ListedExecution& one) { return one.execution.timestamp; });
    for (ListedExecution& one : listed_) by_task_.emplace(one.execution.task, &one);
    for (const ListedExecution& one : listed_) {
      if (one.execution.type == opdebug_type && !one.binary.empty()) add_overflows(one.binary);
    }
    return std::move(listed_);
  }

 private:
  using Key = std::tuple<uint64_t, uint64_t, std::optional<uint64_t>, std::string, std::optional<uint32_t>,
                         std::optional<uint32_t>>;

  static Key key_of(const Execution& one) {
    // A file's name has underscores for an operator's slashes and dots.
    return {one.timestamp, one.task, one.stream, plain_word(one.name), one.context, one.thread};
  }

  template <class Read>
  void guarded(const std::string& name, const Read& read) {
    try {
      read(folder_.path / name);
    } catch (const InputError& error) {
      writer_.complain(folder_.path / name, error.what());
    }
  }

  ListedExecution& find(const Execution& execution) {
    const auto [known, is_new] = indices_.try_emplace(key_of(execution), listed_.size());
    if (is_new) listed_.push_back({execution, &folder_});
    return listed_[known->second];
  }

  // Each output has a time of its own. The files come sorted, so the nth of each belongs to the nth
  // execution.
  ListedExecution& find_reference(const FileName& file) {
    std::vector<uint64_t>& times = reference_times_[file.execution.name];
    const size_t nth = references_seen_[{file.execution.name, file.slot}]++;
    if (nth == times.size()) times.push_back(file.execution.timestamp);
    return find({.name = file.execution.name, .timestamp = times[nth]});
  }

  void add_file(const Path& path) {
    const std::string name = path.filename();
    const std::string original = may_be_shortened(name) ? mapping_.original_of(name) : "";
    std::optional<FileName> file = parse_file_name(original.empty() ? name : original);
    if (!file) {
      if (path.extension() == ".npy" || path.extension() == ".csv")
        throw InputError("mapping.csv does not have its name");
      writer_.complain(path,
                       "mapping.csv does not have its name, so its type, task and place in time are unknown");
      listed_.push_back({{.name = name, .timestamp = UINT64_MAX}, &folder_, name});
      return;
    }
    if (file->content == FileName::Content::table) {
      read_statistics(path, false, writer_, [&](StatisticsRow row) {
        row.execution = file->execution;
        add_row(std::move(row));
      });
    } else if (file->content != FileName::Content::binary) {
      ListedExecution& listed =
          file->content == FileName::Content::reference ? find_reference(*file) : find(file->execution);
      require_room(listed.arrays.size());
      listed.arrays[file->slot] = {name, *file};
    } else {
      if (!find(file->execution).binary.empty()) indices_.erase(key_of(file->execution));
      find(file->execution).binary = name;
    }
  }

  void add_row(StatisticsRow row) {
    // The executions of one task look the same once a spreadsheet has rounded their times.
    if (find(row.execution).rows.contains(row.slot)) indices_.erase(key_of(row.execution));
    ListedExecution& listed = find(row.execution);
    require_room(listed.rows.size());
    listed.rows[row.slot] = {std::move(row.tensor), std::move(row.contents)};
  }

  // An operator's inputs come before its outputs, each in order, so a row that goes back begins an execution.
  void add_timed_rows() {
    std::ranges::stable_sort(timed_rows_, {},
                             [](const StatisticsRow& row) { return row.execution.timestamp; });
    std::map<Key, std::pair<uint64_t, Slot>> running;
    for (StatisticsRow& row : timed_rows_) {
      const uint64_t time = std::exchange(row.execution.timestamp, 0);
      const auto [known, is_new] = running.try_emplace(key_of(row.execution));
      auto& [start, last] = known->second;
      if (is_new || row.slot <= last) start = time;
      last = row.slot;
      row.execution.timestamp = start;
      add_row(std::move(row));
    }
  }

  static void require_room(size_t tensors) {
    if (2 * tensors >= max_values_of_launch)
      throw InputError(
          fmt::format("its operator has more tensors than the limit of {}", max_values_of_launch / 2));
  }

  void add_overflows(const std::string& name) {
    std::optional<MappedFile> mapped;
    AscendFile file;
    try {
      file = parse_ascend_file(mapped.emplace(folder_.path / name).bytes());
    } catch (const InputError&) {
      return;  // It is named when it is read as a launch.
    }
    for (const AscendTensor& output : file.outputs) {
      guarded(name, [&](const Path& /*path*/) {
        for (const OverflowRecord& record : parse_overflow_records(output.bytes)) add_overflow(record);
      });
    }
  }

  void add_overflow(const OverflowRecord& record) {
    constexpr size_t most_listed = 16;
    for (auto [next, end] = by_task_.equal_range(record.task); next != end; ++next) {
      ListedExecution& named = *next->second;
      if (named.execution.timestamp == UINT64_MAX || !record.names(named.execution)) continue;
      if (named.overflows.size() < most_listed) named.overflows.push_back(record.text());
      return;
    }
    writer_.tracker().add_stray_overflow(record.text() + "; the dump has no such operator", folder_.step);
  }

  const DumpFolder& folder_;
  ProcessWriter& writer_;
  NameMapping mapping_;
  std::vector<ListedExecution> listed_;
  std::vector<StatisticsRow> timed_rows_;
  std::map<Key, size_t> indices_;
  std::map<std::string, std::vector<uint64_t>> reference_times_;
  std::map<std::pair<std::string, Slot>, size_t> references_seen_;
  std::multimap<uint64_t, ListedExecution*> by_task_;
};

}  // namespace

std::vector<ListedExecution> list_executions(const DumpFolder& folder, ProcessWriter& writer) {
  return Lister(folder, writer).list();
}

}  // namespace kautopsy::importers
