#include "importers/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/progress_line.h"
#include "config/values.h"
#include "importers/ascend/fault_files.h"
#include "importers/ascend/names.h"
#include "importers/formats/bounds.h"
#include "importers/formats/words.h"
#include "model/imported.h"

namespace kautopsy::importers {
namespace {

namespace fs = std::filesystem;

// So that a mistyped folder is refused quickly.
constexpr uint64_t most_files_before_a_dump = 200'000;

// "step3" and "step_3" give 3.
std::optional<uint32_t> number_after(std::string_view prefix, const std::string& name) {
  std::string rest = lower_case(name);
  if (!rest.starts_with(prefix)) return std::nullopt;
  rest.erase(0, prefix.size() + (rest[prefix.size()] == '_' && !prefix.empty() ? 1 : 0));
  const auto number = rest.empty() && prefix == "rank" ? 0 : whole_number(rest);
  return number && *number <= UINT32_MAX ? std::optional(static_cast<uint32_t>(*number)) : std::nullopt;
}

// Takes the names of ranks and steps from the end of a folder's path.
class FolderNames {
 public:
  FolderNames(Path folder, bool is_ascend) : rest_(std::move(folder)) {
    if (is_ascend) take_runtime_folders();
    while (take("step", step) || take("rank", rank) || take("proc", pid) || (is_ascend && is_time(0)))
      drop(1);
  }

  const Path& rest() const { return rest_; }

  std::optional<uint32_t> step;
  std::optional<uint32_t> rank;
  std::optional<uint32_t> pid;
  std::optional<uint32_t> device;

 private:
  // TIME/DEVICE/MODEL/ID/ITERATION, rank_R/MODEL/ID/ITERATION or TIME/DEVICE.
  void take_runtime_folders() {
    const bool has_model = number(0) && number(1);
    if (has_model && number(3) && is_time(4)) {
      step = number(0);
      device = number(3);
      drop(4);
    } else if (has_model && number_after("rank", part(3))) {
      step = number(0);
      drop(3);
    } else if (number(0) && is_time(1)) {
      device = number(0);
      drop(1);
    }
  }
  std::string part(size_t from_end) const {
    Path path = rest_;
    for (; from_end > 0; --from_end) path = path.parent_path();
    return path.filename();
  }
  std::optional<uint32_t> number(size_t from_end) const { return number_after("", part(from_end)); }
  bool is_time(size_t from_end) const { return part(from_end).size() == 14 && whole_number(part(from_end)); }
  bool take(std::string_view prefix, std::optional<uint32_t>& value) const {
    return !value && (value = number_after(prefix, part(0)));
  }
  void drop(size_t count) {
    for (; count > 0; --count) rest_ = rest_.parent_path();
  }

  Path rest_;
};

// Returns whether it is a file of a dump.
bool sort_file(const std::string& name, DumpFolder& folder) {
  const std::string lower = lower_case(name);
  if (lower == "dump.json") {
    folder.entries = name;
  } else if (lower == "stack.json") {
    folder.stacks = name;
  } else if (lower == "construct.json") {
    folder.modules = name;
  } else if (lower == "mapping.csv") {
    folder.mapping = name;
  } else if (lower == "statistic.csv") {
    folder.tables.push_back(name);
  } else if (parse_file_name(name) || may_be_shortened(name)) {
    folder.operators.push_back(name);
  } else {
    return false;
  }
  return true;
}

class Surveyor {
 public:
  Surveyor(Path source, Path root) : survey_{std::move(source), std::move(root)} {}

  void walk(const Path& path, size_t depth) {
    if (depth > max_folder_depth) {
      complain(path, fmt::format("it lies deeper than the limit of {} folders", max_folder_depth));
      return;
    }
    DumpFolder folder{.path = path};
    std::vector<Path> below;
    list(folder, &below);
    const bool has_entries = !folder.entries.empty();
    if (!has_entries && !(folder.stacks + folder.modules).empty())
      complain(path, "it has stack.json or construct.json, but no dump.json");
    add(std::move(folder));
    std::ranges::sort(below);
    for (const Path& next : below) {
      if (has_entries && next.filename() == tensor_folder_name) {
        add_sizes(next);
      } else if (!processes_.empty() || files_seen_ < most_files_before_a_dump) {
        walk(next, depth + 1);
      }
    }
  }

  // With those beside it that explain it.
  void take_one_file(const Path& file) {
    if (fault_files_.add_dump(file)) return;
    DumpFolder beside{.path = survey_.root};
    list(beside, nullptr);
    survey_.problems.clear();
    fault_files_ = {};
    DumpFolder folder{
        .path = beside.path, .stacks = beside.stacks, .modules = beside.modules, .mapping = beside.mapping};
    const std::string extension = lower_case(file.extension().string());
    if (!sort_file(file.filename(), folder)) {
      if (extension == ".json") folder.entries = file.filename();
      if (extension == ".csv") folder.tables = {file.filename()};
      if (folder.entries.empty() && folder.tables.empty()) take_log(file);
    }
    add(std::move(folder));
  }

  void take_log(const Path& file) { fault_files_.add_named_log(file); }

  Survey finish() {
    add_faults();
    for (auto& [key, process] : processes_) {
      std::ranges::stable_sort(process.folders, {}, &DumpFolder::step);
      survey_.processes.push_back(std::move(process));
    }
    return std::move(survey_);
  }

 private:
  void complain(const Path& path, std::string_view cause) { survey_.problems.emplace_back(path, cause); }

  void add_faults() {
    Id number = 0;
    for (LoggedFault& fault : fault_files_.read(survey_.root, progress_, survey_.problems)) {
      fault.incident = ++number;
      process_for({survey_.source, ascend_api, fault.rank, fault.pid}).faults.push_back(std::move(fault));
    }
  }

  DumpProcess& process_for(const DumpProcess& key) {
    return processes_.try_emplace({key.job, key.api, key.rank, key.pid}, key).first->second;
  }

  void list(DumpFolder& folder, std::vector<Path>* below) {
    std::error_code error;
    for (fs::directory_iterator entry(folder.path, error); !error && entry != end(entry);
         entry.increment(error)) {
      ++files_seen_;
      progress_.advance(0);
      try {
        sort_entry(*entry, folder, below);
      } catch (const InputError& problem) {
        complain(entry->path(), problem.what());
      }
    }
    if (error) complain(folder.path, "it cannot be read: " + error.message());
    std::ranges::sort(folder.operators);
  }

  void sort_entry(const fs::directory_entry& entry, DumpFolder& folder, std::vector<Path>* below) {
    std::error_code ignored;
    const std::string name = entry.path().filename();
    const bool is_folder = entry.is_directory(ignored);
    if (name == "debug.json") throw InputError("dumps of the level debug are not supported");
    if (name.starts_with('.') || (!is_folder && fault_files_.add(entry))) return;
    if (DumpFolder trial; !is_folder && !sort_file(name, trial)) return;
    const bool is_link = entry.is_symlink(ignored);
    if (is_link) resolved_inside(entry, survey_.root);
    if (is_folder) {
      // What a link leads to is found under its own name.
      if (!is_link && below != nullptr) below->push_back(entry);
      return;
    }
    if (!entry.is_regular_file(ignored)) throw InputError("it is no plain file");
    sort_file(name, folder);
    add_size(entry);
  }

  void add_size(const fs::directory_entry& file) {
    std::error_code error;
    const uint64_t size = file.file_size(error);
    survey_.bytes += error ? 0 : size;
  }

  void add_sizes(const Path& folder) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
      add_size(*entry);
      progress_.advance(0);
    }
  }

  void add(DumpFolder folder) {
    if (!folder.entries.empty()) add_to_process(folder, msprobe_api);
    if (!folder.operators.empty() || !folder.tables.empty()) add_to_process(std::move(folder), ascend_api);
  }

  void add_to_process(DumpFolder folder, std::string_view api) {
    const FolderNames place(folder.path, api == ascend_api);
    const DumpProcess key{place.rest(), api, place.rank ? place.rank : place.device, place.pid.value_or(0)};
    folder.step = place.step;
    folder.device = place.device.value_or(0);
    process_for(key).folders.push_back(std::move(folder));
  }

  Survey survey_;
  FaultFiles fault_files_;
  ProgressLine progress_{"looking for dumps", 0};
  std::map<std::tuple<Path, std::string_view, std::optional<uint32_t>, uint32_t>, DumpProcess> processes_;
  uint64_t files_seen_ = 0;
};

}  // namespace

Survey survey_of(const Path& source) {
  if (source == standard_input_name) {
    Surveyor surveyor("/dev/stdin", "");
    surveyor.take_log("/dev/stdin");
    return surveyor.finish();
  }
  std::error_code error;
  const Path real = fs::canonical(source, error);
  if (error) throw InputError(fmt::format("{} cannot be read: {}", source.string(), error.message()));
  const bool is_folder = fs::is_directory(real, error);
  Surveyor surveyor(real, is_folder ? real : real.parent_path());
  if (is_folder) {
    surveyor.walk(real, 0);
  } else if (fs::is_regular_file(real, error)) {
    surveyor.take_one_file(real);
  }
  return surveyor.finish();
}

}  // namespace kautopsy::importers
