#include "report/text/watched.h"

#include <array>
#include <nlohmann/json.hpp>

#include "analysis/watched.h"
#include "config/config.h"
#include "config/values.h"

namespace kautopsy::report {
namespace {

std::string_view changer_name(ChangedBy by) {
  constexpr std::array names{"start", "control", "program"};
  return names.at(static_cast<size_t>(by) % names.size());
}

double seconds_into(const Process& process, const WatchChange& change) {
  return static_cast<double>(change.time_ns - std::min(change.time_ns, process.start_ns)) / 1e9;
}

std::vector<std::string> range_texts(const std::vector<NumberRange>& ranges) {
  std::vector<std::string> texts(ranges.size());
  std::ranges::transform(ranges, texts.begin(), range_text);
  return texts;
}

nlohmann::ordered_json change_json(const Process& process, const WatchChange& change) {
  using Value = nlohmann::ordered_json;
  const Watch& watch = change.watch;
  const Selection& chosen = watch.selection;
  const char* const one_side = chosen.inputs ? "inputs" : "outputs";
  return {{"process", process.pid},
          {"host", process.host},
          {"rank", process.rank ? Value(*process.rank) : Value()},
          {"by", changer_name(change.by)},
          {"seconds", seconds_into(process, change)},
          {"nonfinite", watch.nonfinite},
          {"stats", watch.stats || watch.tensors},
          {"tensors", watch.tensors},
          {"tools", tool_names(watch.tools)},
          {"only", chosen.only},
          {"exclude", chosen.exclude},
          {"launches", range_texts(chosen.launches)},
          {"steps", range_texts(chosen.steps)},
          {"ranks", range_texts(chosen.ranks)},
          {"every", chosen.every},
          {"sides", chosen.inputs == chosen.outputs ? "both" : one_side},
          {"max_findings", watch.max_findings ? Value(*watch.max_findings) : Value()},
          {"disk_budget", watch.disk_budget},
          {"fault_dumps", watch.fault_dumps}};
}

}  // namespace

std::string watch_text(const Watch& watch) {
  const std::string flags = flags_text(watch);
  return (has_mode(watch) ? "on" : "off") + (flags.empty() ? "" : ": " + flags);
}

void write_watched(Lines& out, const analysis::Autopsy& autopsy) {
  constexpr size_t most = 10;
  for (const analysis::ProcessSummary& summary : autopsy.processes) {
    const std::vector<WatchChange> changes = analysis::watched_by(summary.folder).changes;
    if (changes.empty()) continue;
    out.add("kautopsy: inspection in process {}{}", summary.process->pid,
            changes.size() > most ? fmt::format(", the last {} of {} changes", most, changes.size()) : "");
    for (const WatchChange& change : std::span(changes).last(std::min(most, changes.size()))) {
      out.add("  {:8.2f} s  {:7}  {}", seconds_into(*summary.process, change), changer_name(change.by),
              watch_text(change.watch));
    }
  }
}

std::string watched_json(const analysis::Autopsy& autopsy) {
  auto list = nlohmann::ordered_json::array();
  for (const analysis::ProcessSummary& summary : autopsy.processes) {
    for (const WatchChange& change : analysis::watched_by(summary.folder).changes)
      list.push_back(change_json(*summary.process, change));
  }
  return list.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace kautopsy::report
