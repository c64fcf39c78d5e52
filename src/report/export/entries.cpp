#include "report/export/entries.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/inspections.h"
#include "config/values.h"

namespace kautopsy::report {
namespace {

// With all of its parts this long, a name still fits a file system's 255 bytes.
constexpr size_t max_part_size = 48;
constexpr size_t max_remembered_names = 10'000;

// A part has no dots, since those separate the parts.
std::string name_part(std::string_view text) {
  std::string part(text.substr(text.size() - std::min(text.size(), max_part_size)));
  const auto is_unsafe = [](unsigned char c) { return c >= 0x80 || (std::isalnum(c) == 0 && c != '-'); };
  std::ranges::replace_if(part, is_unsafe, '_');
  if (part.starts_with('-')) part.front() = '_';
  return part.empty() ? "_" : part;
}

// Numbers the repeats of a part. Some file systems take no heed of case.
class DistinctParts {
 public:
  std::string of(std::string_view text) {
    const std::string part = name_part(text);
    const size_t count = ++counts_[lower_case(part)];
    return count == 1 ? part : fmt::format("{}~{}", part, count);
  }

 private:
  std::map<std::string, size_t> counts_;
};

std::string process_label(const Process& process, DistinctParts& labels) {
  const std::string rank = process.rank ? fmt::format("rank{}-", *process.rank) : "";
  return rank + labels.of(store::process_name(process.host, process.pid));
}

// Launches are numbered for each API.
std::string launch_label(const analysis::TaskView& view) {
  const std::string api = name_part(lower_case(view.api).substr(0, 16));
  if (!view.task.launch) return fmt::format("{}-task-{}", api, view.task.id);
  return fmt::format("{}-launch-{:06}", api, *view.task.launch);
}

void remember_name(std::set<std::string>& names, const std::string& name) {
  if (names.size() < max_remembered_names) names.insert(name);
}

std::string nearest_clause(const std::string& wanted, const std::set<std::string>& names) {
  const std::vector<std::string> nearest = nearest_names(wanted, std::vector(names.begin(), names.end()));
  return nearest.empty() ? "" : fmt::format("; the nearest names are {}", fmt::join(nearest, ", "));
}

}  // namespace

bool is_selected(Selector& selector, const analysis::TaskView& launch) {
  std::vector<std::string> other_names = other_names_of(*launch.operation);
  if (const auto& module = launch.origin->module) other_names.push_back(*module);
  return selector.judge({.op = launch.op,
                         .other_names = other_names,
                         .launch = launch.task.launch.value_or(0),
                         .step = launch.task.step,
                         .rank = launch.process->rank}) == Choice::chosen;
}

ExportWalk::ExportWalk(Selection selection, std::vector<std::string> tensor_patterns)
    : selection_(std::move(selection)), tensor_texts_(std::move(tensor_patterns)) {
  for (const std::string& text : tensor_texts_) tensor_patterns_.emplace_back(text);
}

void ExportWalk::walk(const store::RunDirectory& run, const Visit& visit) {
  if (const auto problem = run.check()) damage.insert(*problem);
  std::vector<std::unique_ptr<analysis::Recording>> recordings;
  for (const store::ProcessFolder& folder : run.processes())
    recordings.push_back(std::make_unique<analysis::Recording>(folder));
  std::ranges::stable_sort(
      recordings, {}, [](const auto& one) { return std::pair(one->process->rank, one->process->start_ns); });
  DistinctParts labels;
  for (const auto& recording : recordings)
    walk_process(*recording, process_label(*recording->process, labels), visit);
}

void ExportWalk::walk_process(analysis::Recording& recording, const std::string& label, const Visit& visit) {
  Selector selector(selection_);
  selector.on_first_match = [this](const Criterion& criterion) { matched_.insert(criterion); };
  selector.on_new_name = [this](const std::string& name) { remember_name(operator_names_, name); };
  analysis::Symbols symbols;
  analysis::walk_inspections(recording, symbols, [&](const analysis::TaskView& launch) {
    ++inspected_launches;
    if (is_selected(selector, launch)) walk_launch(recording.folder, label, launch, visit);
  });
  damage.insert(recording.damage.begin(), recording.damage.end());
  has_gaps = has_gaps || !recording.unchecked.empty() || recording.counter(store::Counter::lost_records) != 0;
}

void ExportWalk::walk_launch(const store::ProcessFolder& folder, const std::string& label,
                             const analysis::TaskView& launch, const Visit& visit) {
  const std::string prefix = fmt::format("{}.{}.{}", label, launch_label(launch), name_part(launch.op));
  DistinctParts parts;
  for (const Tensor& tensor : launch.tensors) {
    // Before the choice, so that a name does not depend on it.
    const std::string part = parts.of(tensor.name);
    if (!chooses(tensor)) continue;
    const auto offer = [&](std::string_view moment, const Contents& contents) {
      const std::string_view mark = contents.is_unfinished ? ".unfinished" : "";
      visit(
          {fmt::format("{}.{}.{}{}", prefix, part, moment, mark), folder, launch, tensor, moment, contents});
    };
    if (tensor.before && selection_.inputs) offer("before", *tensor.before);
    if (tensor.after && selection_.outputs) offer("after", *tensor.after);
  }
}

bool ExportWalk::chooses(const Tensor& tensor) {
  if (tensor_patterns_.empty()) return true;
  remember_name(tensor_names_, tensor.name);
  bool is_chosen = false;
  for (size_t i = 0; i < tensor_patterns_.size(); ++i) {
    if (!tensor_patterns_[i].matches(tensor.name)) continue;
    matched_.insert({"tensor", tensor_texts_[i]});
    is_chosen = true;
  }
  return is_chosen;
}

std::vector<std::string> ExportWalk::unmatched() const {
  std::vector<std::string> sentences;
  for (const Criterion& criterion : criteria_of(selection_)) {
    if (matched_.contains(criterion)) continue;
    const bool is_name = criterion.option == "only" || criterion.option == "exclude";
    sentences.push_back(fmt::format("--{} {} matches no inspected launch{}", criterion.option,
                                    criterion.value,
                                    is_name ? nearest_clause(criterion.value, operator_names_) : ""));
  }
  for (const std::string& text : tensor_texts_) {
    if (matched_.contains({"tensor", text}) || tensor_names_.empty()) continue;
    sentences.push_back(fmt::format("--tensor {} matches no tensor of the chosen launches{}", text,
                                    nearest_clause(text, tensor_names_)));
  }
  return sentences;
}

}  // namespace kautopsy::report
