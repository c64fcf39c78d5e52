#include "report/page/launch_table.h"

#include <cmath>
#include <map>

#include "report/page/launch_details.h"
#include "report/page/packing.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

using analysis::TaskView;

constexpr uint64_t max_rows = 1'250'000;
constexpr uint64_t max_table_size = 12'000'000;
constexpr uint64_t detailed_at_each_end = 4000;
constexpr uint64_t detailed_around_focus = 32;
constexpr size_t max_lanes = 2000;

struct Row {
  int64_t lane = 0;
  int64_t launch = 0;
  int64_t time = 0;
  int64_t step = 0;
  int64_t phase = 0;
  int64_t nonfinite = 0;
  int64_t largest = 0;
  int64_t rms = 0;
  int64_t state = 0;
  int64_t error = 0;
  int64_t tolerance = 0;
  int64_t details = 0;
  std::string op;
  std::string module;
  std::string place;
  bool is_alarming = false;

  auto interest() const { return std::tuple(is_alarming, error, largest); }
};

constexpr auto number_columns =
    std::to_array<std::pair<const char*, int64_t Row::*>>({{"lane", &Row::lane},
                                                           {"launch", &Row::launch},
                                                           {"time", &Row::time},
                                                           {"step", &Row::step},
                                                           {"phase", &Row::phase},
                                                           {"nonfinite", &Row::nonfinite},
                                                           {"largest", &Row::largest},
                                                           {"rms", &Row::rms},
                                                           {"state", &Row::state},
                                                           {"error", &Row::error},
                                                           {"tolerance", &Row::tolerance},
                                                           {"details", &Row::details}});
constexpr auto text_columns = std::to_array<std::pair<const char*, std::string Row::*>>(
    {{"op", &Row::op}, {"module", &Row::module}, {"place", &Row::place}});

void add_results(const TaskView& launch, Row& row) {
  for (const Tensor& tensor : launch.tensors) {
    if (!tensor.after || !tensor.after->statistics || tensor.role == Role::input) continue;
    const Statistics& statistics = *tensor.after->statistics;
    row.nonfinite |=
        (statistics.nan > 0 ? 1 : 0) | (statistics.posinf > 0 ? 2 : 0) | (statistics.neginf > 0 ? 4 : 0);
    row.is_alarming = row.is_alarming || statistics.nan > 0 || statistics.posinf > 0;
    // Indices and masks would only distract from the numbers, in a framework.
    if (statistics.finite() == 0 || (launch.is_framework() && !is_floating(tensor.dtype))) continue;
    row.largest = std::max(
        {row.largest, logarithm_code(std::abs(statistics.min)), logarithm_code(std::abs(statistics.max))});
    row.rms = std::max(row.rms,
                       logarithm_code(statistics.l2 / std::sqrt(static_cast<double>(statistics.finite()))));
  }
}

// Takes one row from each `stride` launches.
class TableBuilder {
 public:
  TableBuilder(const TableRequest& request, uint64_t stride, ProgressLine& progress)
      : request_(request), stride_(stride), progress_(progress), details_(progress) {
    for (const analysis::ProcessSummary& summary : request.autopsy.processes)
      first_start_ns_ = std::min(first_start_ns_, summary.process->start_ns);
    for (const analysis::ProcessSummary& summary : request.autopsy.processes) add_process(summary);
  }

  Json finish() {
    Json columns;
    for (size_t index = 0; index < numbers_.size(); ++index)
      columns[number_columns.at(index).first] = numbers_.at(index).finish();
    for (size_t index = 0; index < text_numbers_.size(); ++index)
      columns[text_columns.at(index).first] = text_numbers_.at(index).finish();
    const auto state_json = [](const LaunchState& state) {
      return Json{{"label", state.label}, {"tone", state.tone}};
    };
    return {{"count", count_},
            {"columns", std::move(columns)},
            {"texts", texts_.finish()},
            {"lanes", lanes_},
            {"states", list_of(request_.states, state_json)},
            {"logarithms", {{"steps_per_octave", steps_per_octave}, {"one", logarithm_of_one}}},
            {"details", details_.finish()},
            {"details_per_chunk", LaunchDetails::per_chunk}};
  }

 private:
  void add_process(const analysis::ProcessSummary& summary) {
    const size_t process_count = request_.autopsy.processes.size();
    const uint64_t kept = summary.activity ? summary.activity->launches_kept : 0;
    const uint64_t at_each_end = detailed_at_each_end / process_count;
    focuses_.clear();
    for (Focus& focus : request_.focuses) {
      const TaskView* launch = focus.launch;
      if (launch != nullptr && launch->task.launch && is_same_process(*launch->process, *summary.process))
        focuses_.emplace(*launch->task.launch, &focus);
    }
    process_lanes_.clear();
    analysis::Recording recording(summary.folder);
    uint64_t ordinal = 0;
    const auto add = [&](const TaskView& launch) {
      progress_.advance();
      add_launch(launch, summary.folder, ordinal < at_each_end || ordinal + at_each_end >= kept);
      if (++ordinal % stride_ == 0) flush();
    };
    analysis::walk_journal(recording, request_.symbols, {.on_task = add});
    flush();
    for (const std::string& problem : recording.damage) {
      if (std::ranges::count(request_.unchecked, problem, &Unchecked::reason) == 0)
        request_.unchecked.push_back({"", problem});
    }
  }

  void add_launch(const TaskView& launch, const store::ProcessFolder& folder, bool is_at_an_end) {
    Row row = row_of(launch);
    const uint64_t number = launch.task.launch.value_or(0);
    const auto near = focuses_.lower_bound(number - std::min(number, detailed_around_focus));
    const bool is_near = near != focuses_.end() && near->first <= number + detailed_around_focus;
    if (is_near || is_at_an_end) row.details = details_.add(launch, folder, is_near);
    if (!is_near && row.details == 0) {
      if (!waiting_ || row.interest() > waiting_->interest()) waiting_ = std::move(row);
      return;
    }
    flush();
    for (auto [entry, end] = focuses_.equal_range(number); entry != end; ++entry) {
      Focus& focus = *entry->second;
      if (focus.launch->task.id != launch.task.id) continue;
      focus.row = count_;
      focus.tensors = launch.tensors;
    }
    emit(row);
  }

  Row row_of(const TaskView& launch) {
    const Task& task = launch.task;
    const Judgement judgement = request_.judge(launch);
    const auto phase = launch.phase();
    Row row{.lane = lane_of(launch),
            .launch = static_cast<int64_t>(task.launch.value_or(0)),
            .time = static_cast<int64_t>((launch.process->start_ns - first_start_ns_ + task.time_ns) / 1000),
            .step = task.step ? static_cast<int64_t>(*task.step + 1) : 0,
            .phase = phase ? (static_cast<int64_t>(*phase) % 3) + 1 : 0,
            .state = static_cast<int64_t>(judgement.state),
            .error = logarithm_code(judgement.error),
            .tolerance = logarithm_code(judgement.tolerance),
            .op = launch.op,
            .module = launch.module().value_or(phase ? "" : task.range),
            .place = own_line_text(launch.site()),
            .is_alarming = request_.states[judgement.state].tone == "error"};
    add_results(launch, row);
    return row;
  }

  int64_t lane_of(const TaskView& launch) {
    std::string title = stream_name(launch);
    if (lanes_.size() >= max_lanes && !process_lanes_.contains(title)) title = "others";
    const auto [entry, is_new] = process_lanes_.try_emplace(title, lanes_.size());
    if (!is_new) return entry->second;
    const Process& process = *launch.process;
    std::string owner = request_.autopsy.processes.size() > 1 ? fmt::format("pid {}", process.pid) : "";
    if (process.pid == 0) owner.clear();
    if (process.rank) owner = fmt::format("rank {}", *process.rank);
    lanes_.push_back({{"title", label_of(owner.empty() ? title : owner + " " + title)},
                      {"process", owner},
                      {"rank", process.rank.value_or(0)}});
    return entry->second;
  }

  void flush() {
    if (waiting_) emit(*waiting_);
    waiting_.reset();
  }

  void emit(const Row& row) {
    for (size_t index = 0; index < numbers_.size(); ++index)
      numbers_.at(index).add(row.*number_columns.at(index).second);
    for (size_t index = 0; index < text_numbers_.size(); ++index)
      text_numbers_.at(index).add(texts_.number_of(row.*text_columns.at(index).second));
    ++count_;
  }

  const TableRequest& request_;
  uint64_t stride_;
  ProgressLine& progress_;
  uint64_t first_start_ns_ = UINT64_MAX;
  std::multimap<uint64_t, Focus*> focuses_;  // of the current process, by launch
  std::unordered_map<std::string, int64_t> process_lanes_;
  std::optional<Row> waiting_;

  uint64_t count_ = 0;
  std::array<PackedColumn, number_columns.size()> numbers_;
  std::array<PackedColumn, text_columns.size()> text_numbers_;
  PackedTexts texts_;
  Json lanes_ = Json::array();
  LaunchDetails details_;
};

uint64_t size_of_rows(const Json& table) {
  uint64_t size = table.at("texts").get_ref<const std::string&>().size();
  for (const Json& column : table.at("columns")) size += column.get_ref<const std::string&>().size();
  return size;
}

}  // namespace

bool is_same_process(const Process& one, const Process& other) {
  const auto identity = [](const Process& process) {
    return std::tie(process.pid, process.rank, process.start_ns, process.host, process.command);
  };
  return identity(one) == identity(other);
}

Json launch_table(const TableRequest& request, ProgressLine& progress) {
  const uint64_t kept = request.autopsy.launches_kept();
  uint64_t stride = (kept / max_rows) + 1;
  Json table = TableBuilder(request, stride, progress).finish();
  // Long names that never repeat take more room than was planned.
  while (size_of_rows(table) > max_table_size && stride < kept) {
    stride *= (size_of_rows(table) / max_table_size) + 1;
    table = TableBuilder(request, stride, progress).finish();
  }
  Json& notes = table["notes"] = Json::array();
  if (kept < request.autopsy.launch_count)
    notes.push_back(
        fmt::format("The run has kept {} of its {} launches.", kept, request.autopsy.launch_count));
  if (stride > 1) {
    notes.push_back(fmt::format(
        "This page has one launch in {}: one that went wrong, or else that with the largest results.",
        stride));
  }
  return table;
}

}  // namespace kautopsy::report
