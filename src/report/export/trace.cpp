#include "report/export/trace.h"

#include <map>

#include "report/export/entries.h"
#include "report/json/json_parts.h"
#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/verdict.h"

namespace kautopsy::report {
namespace {

using analysis::TaskView;

constexpr uint64_t microsecond = 1000;
constexpr size_t max_traced_tensors = 32;
constexpr size_t max_scope_depth = 32;

std::string json_text(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

// The step, then the ranges, then the module and those around it.
std::vector<std::string> scopes_of(const TaskView& launch) {
  std::vector<std::string> scopes;
  if (launch.task.step) scopes.push_back(fmt::format("step {}", *launch.task.step));
  const auto add_prefixes = [&](const std::string& path, char separator) {
    for (size_t end = 0; end < path.size() && scopes.size() < max_scope_depth;) {
      end = std::min(path.find(separator, end + 1), path.size());
      scopes.push_back(path.substr(0, end));
    }
  };
  add_prefixes(launch.task.range, '/');
  if (const auto phase = launch.phase()) scopes.emplace_back(name_of(*phase));
  add_prefixes(launch.module().value_or(""), '.');
  return scopes;
}

Json trace_arguments(const TaskView& view) {
  Json json = Json::object();
  const auto add = [&](const std::string& name, const std::string& text) {
    if (!text.empty()) json[name] = text;
  };
  if (view.task.launch) json["launch"] = *view.task.launch;
  if (view.task.step) json["step"] = *view.task.step;
  add("status", std::string(name_of(view.progress)));
  add("module", view.module().value_or(""));
  add("line", own_line_text(view.site()));
  add("arguments", arguments_in_brief(view));
  add("global size", fmt::format("{}", fmt::join(view.task.global_size, " x ")));
  add("local size", fmt::format("{}", fmt::join(view.task.local_size, " x ")));
  for (const Tensor& tensor :
       std::span(view.tensors).first(std::min(view.tensors.size(), max_traced_tensors))) {
    const auto& contents = tensor.after ? tensor.after : tensor.before;
    add("tensor " + tensor.name,
        typed_shape_text(tensor) + (contents ? ": " + contents_text(tensor.dtype, *contents) : ""));
  }
  return json;
}

class TraceWriter {
 public:
  TraceWriter(const analysis::Autopsy& autopsy, const std::function<void(std::string_view)>& write)
      : autopsy_(autopsy), write_(write) {
    for (const analysis::ProcessSummary& summary : autopsy.processes)
      first_start_ns_ = std::min(first_start_ns_, summary.process->start_ns);
  }

  void begin_process(const Process& process) {
    // Processes of several hosts may share a pid, so the trace has numbers of its own.
    pid_ = ++last_number_;
    start_ns_ = latest_ns_ = process.start_ns - first_start_ns_;
    event('M', pid_, 0, "process_name", {{"name", process_title(process)}});
  }

  // A launch that is not chosen gets no slice, but ends that of the launch before it.
  void add_launch(const TaskView& launch, bool is_chosen) {
    Track& track = track_named(
        stream_name(launch) + (launch.is_framework() ? fmt::format(", thread {}", launch.task.thread) : ""),
        " (each slice lasts until the next launch)");
    const uint64_t time = track.last_ns = std::max(time_of(launch.task), track.last_ns + 1);
    std::vector<std::string> scopes = is_chosen ? scopes_of(launch) : std::vector<std::string>();
    const auto shared =
        static_cast<size_t>(std::ranges::mismatch(track.open, scopes).in1 - track.open.begin());
    close(track, std::min(shared, std::max<size_t>(track.open.size(), 1) - 1), time);
    if (!is_chosen) return;
    while (track.open.size() < scopes.size())
      event('B', track.id, time, track.open.emplace_back(scopes[track.open.size()]), {}, R"("cat":"scope")");
    event('B', track.id, time, track.open.emplace_back(launch.op), trace_arguments(launch),
          R"("cat":"launch")");
    remember(launch.task, track.id, time);
  }

  void add_other(const TaskView& task) {
    const Track& track =
        track_named(task.stream ? stream_name(task) : "host", " (transfers and events)", true);
    const uint64_t time = time_of(task.task);
    event('i', track.id, time, task.op, trace_arguments(task), R"("cat":"transfer","s":"t")");
    remember(task.task, track.id, time);
  }

  void end_process(const Process& process) {
    for (auto& [name, track] : tracks_) close(track, 0, track.last_ns + microsecond);
    std::ranges::sort(places_, {}, &Place::task);
    for (const auto& [earlier, waiter] : waits_) {
      const Place* source = place_of(earlier);
      if (source == nullptr) continue;
      const std::string fields = fmt::format(R"("cat":"wait","id":{})", ++last_flow_);
      event('s', source->track, source->time_ns, "waits for", {}, fields);
      event('f', waiter.track, waiter.time_ns, "waits for", {}, fields + R"(,"bp":"e")");
    }
    for (const analysis::Finding& finding : autopsy_.findings) {
      if (finding.process.get() == &process) add_finding(finding);
    }
    tracks_.clear();
    places_.clear();
    waits_.clear();
  }

  void finish() { write_(pending_ + "\n]}\n"); }

 private:
  struct Track {
    uint64_t id = 0;
    uint64_t last_ns = 0;
    std::vector<std::string> open;  // the scopes, and then a launch
  };
  struct Place {
    Id task;
    uint64_t track;
    uint64_t time_ns;
  };

  // An imported run may have no times. Its launches then follow each other by a microsecond.
  uint64_t time_of(const Task& task) {
    const uint64_t time = task.time_ns != 0 ? start_ns_ + task.time_ns : latest_ns_ + microsecond;
    latest_ns_ = std::max(latest_ns_, time);
    return time;
  }

  Track& track_named(const std::string& name, std::string_view remark, bool is_for_instants = false) {
    const auto [entry, is_new] = tracks_.try_emplace({is_for_instants, name});
    if (is_new) {
      entry->second.id = ++last_number_;
      event('M', entry->second.id, 0, "thread_name", {{"name", name + std::string(remark)}});
    }
    return entry->second;
  }

  void close(Track& track, size_t depth, uint64_t time) {
    for (; track.open.size() > depth; track.open.pop_back())
      event('E', track.id, time, track.open.back(), {});
  }

  void remember(const Task& task, uint64_t track, uint64_t time) {
    places_.push_back({task.id, track, time});
    for (const Id earlier : task.waits_for) waits_.emplace_back(earlier, places_.back());
  }

  const Place* place_of(Id task) const {
    const auto found = std::ranges::lower_bound(places_, task, {}, &Place::task);
    return found != places_.end() && found->task == task ? &*found : nullptr;
  }

  // At its launch, if the trace has that.
  void add_finding(const analysis::Finding& finding) {
    const Place* culprit = finding.culprit ? place_of(finding.culprit->task.id) : nullptr;
    const uint64_t own_time = finding.incident.time_ns - std::min(finding.incident.time_ns, first_start_ns_);
    const Cause cause = finding.incident.cause;
    event('i', track_named("findings", "", true).id, culprit != nullptr ? culprit->time_ns : own_time,
          fmt::format("{}: {}", name_of(analysis::severity_of(cause)), analysis::kind_of(cause)),
          {{"message", message_of(finding)}, {"count", finding.count}}, R"("cat":"finding","s":"t")");
  }

  void event(char phase, uint64_t track, uint64_t time_ns, const std::string& name, const Json& arguments,
             std::string_view fields = {}) {
    fmt::format_to(std::back_inserter(pending_),
                   R"({}{{"ph":"{}","pid":{},"tid":{},"ts":{}.{:03},"name":{}{}{}{}}})",
                   std::exchange(separator_, ",\n"), phase, pid_, track, time_ns / microsecond,
                   time_ns % microsecond, json_text(name), fields.empty() ? "" : ",", fields,
                   arguments.is_null() ? "" : ",\"args\":" + json_text(arguments));
    if (pending_.size() > 256 * kibibyte) write_(std::exchange(pending_, ""));
  }

  const analysis::Autopsy& autopsy_;
  const std::function<void(std::string_view)>& write_;
  std::string pending_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  std::string_view separator_ = "\n";
  uint64_t first_start_ns_ = UINT64_MAX;
  uint64_t last_number_ = 0;
  uint64_t last_flow_ = 0;

  // Of the current process.
  uint64_t pid_ = 0;
  uint64_t start_ns_ = 0;
  uint64_t latest_ns_ = 0;
  std::map<std::pair<bool, std::string>, Track> tracks_;
  std::vector<Place> places_;
  std::vector<std::pair<Id, Place>> waits_;
};

}  // namespace

TraceOutcome write_trace(const analysis::Autopsy& autopsy, analysis::Symbols& symbols,
                         const Selection& selection, ProgressLine& progress,
                         const std::function<void(std::string_view)>& write) {
  TraceOutcome outcome;
  TraceWriter writer(autopsy, write);
  for (const analysis::ProcessSummary& summary : autopsy.processes) {
    Selector selector(selection);
    analysis::Recording recording(summary.folder);
    writer.begin_process(*summary.process);
    const auto add_launch = [&](const TaskView& launch) {
      progress.advance();
      const bool is_chosen = is_selected(selector, launch);
      outcome.launches += is_chosen ? 1 : 0;
      writer.add_launch(launch, is_chosen);
    };
    const auto add_other = [&](const TaskView& task) {
      progress.advance(0);
      writer.add_other(task);
    };
    analysis::walk_journal(recording, symbols, {.on_task = add_launch});
    // A selection chooses among launches, and so leaves out the transfers.
    if (selection == Selection())
      analysis::walk_journal(recording, symbols, {.launches = false, .on_task = add_other});
    writer.end_process(*summary.process);
    outcome.damage.merge(recording.damage);
  }
  writer.finish();
  return outcome;
}

}  // namespace kautopsy::report
