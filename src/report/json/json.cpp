#include "report/json/json.h"

#include <fmt/core.h>

#include <array>

#include "analysis/assert_causes.h"
#include "analysis/collectives.h"
#include "report/json/json_stream.h"
#include "report/text/phrases.h"
#include "report/text/reported_fault_text.h"
#include "report/text/verdict.h"
#include "report/text/watched.h"

namespace kautopsy::report {
namespace {

using namespace analysis;

Json bearing_json(const Bearing& bearing) {
  return {{"argument", or_null(bearing.argument)},
          {"memory", memory_json(*bearing.memory)},
          {"start", address_json(bearing.start)},
          {"offset", bearing.offset},
          {"text", bearing_text(bearing)}};
}

Json stray_json(const Stray& stray) {
  return {{"rank", or_null(stray.process->rank)},
          {"process", stray.process->pid},
          {"op", stray.instead ? Json(stray.instead->op) : Json()},
          {"ended", stray.has_ended},
          {"location", own_line_json(stray.place)}};
}

void add_mismatch(Json& json, const Finding& finding) {
  json["collective"] = nullptr;
  if (!finding.mismatch) return;
  const CollectiveMismatch& mismatch = *finding.mismatch;
  Json& collective = json["collective"] = collective_json(mismatch.expected.task.collective);
  collective.erase("member");
  collective["waiting"] =
      list_of(mismatch.waiting, [](const auto& process) { return or_null(process->rank); });
  collective["missing"] = list_of(mismatch.strays, stray_json);
  collective["chain"] = list_of(mismatch.chain, [](const TaskView& call) {
    return Json{
        {"rank", or_null(call.process->rank)}, {"op", call.op}, {"location", own_line_json(call.origin)}};
  });
  collective["cycle_start"] = or_null(mismatch.cycle_start);
  collective["unknown"] = mismatch.unknown;
  collective["location"] = own_line_json(mismatch.expected.origin);
  json["op"] = mismatch.expected.op;
  json["step"] = or_null(mismatch.expected.task.step);
  if (mismatch.blames_one()) return;
  for (const char* field : {"rank", "process", "host"}) json[field] = nullptr;
}

void add_report(Json& json, const Finding& finding) {
  json["report"] = nullptr;
  if (!finding.report) return;
  const ReportedFault& fault = *finding.report;
  const std::optional<Block> before = finding.culprit ? finding.culprit->operation->block : std::nullopt;
  json["report"] = {{"key", key_json(fault.key)},
                    {"thread", finding.incident.thread},
                    {"block_before", block_json(before)},
                    {"block_after", block_json(fault.block)},
                    {"changed_words", changed_words(before.value_or(Block{}), fault.block.value_or(Block{}))},
                    {"binary", or_null(finding.binary.string())},
                    {"binary_problem", or_null(fault.binary_problem)}};
  json["error"] = or_null(fault.message);
  json["error_code"] = fault.code;
  json["stream"] = fault.key.stream;
  json["tensors"] = list_of(fault.tensors, [](const Tensor& found) { return placed_json(found, found); });
  // The operator is certain even where its launch is not.
  if (finding.culprit) json["op"] = finding.culprit->op;
}

Json program_json(const ProgramView& view) {
  constexpr std::array formats{"source", "binary", "intermediate", "built-in"};
  Json units = Json::array();
  for (const Unit& unit : view.program.units) {
    units.push_back({{"form", formats.at(std::min(static_cast<size_t>(unit.form), formats.size() - 1))},
                     {"source", or_null(view.sources.at(units.size()))},
                     {"options", unit.options},
                     {"headers", list_of(unit.headers, [](const Header& header) { return header.path; })}});
  }
  return {{"program", view.program.id},
          {"process", unless_zero(view.process)},
          {"units", units},
          {"link_options", view.program.linked ? Json(view.program.link_options) : Json()},
          {"from_cached_binary", view.program.from_cached_binary},
          {"log", or_null(view.log)}};
}

Json process_json(const ProcessSummary& summary) {
  constexpr std::array states{"running", "exited", "ended-abruptly"};
  const Activity activity = summary.activity.value_or(Activity{});
  Json json;
  add_process(json, *summary.process);
  json["command"] = summary.process->command;
  json["state"] = states.at(static_cast<size_t>(summary.state));
  json["launch_count"] = summary.launch_count;
  json["launches_kept"] = activity.launches_kept;
  json["in_flight_count"] = activity.in_flight_count;
  json["in_flight"] = list_of(activity.in_flight, task_json);
  return json;
}

Json command_json(const Supervision& supervision) {
  const auto& replay = supervision.replay;
  return {
      {"command", supervision.command},
      {"exit_code", or_null(supervision.exit_code)},
      {"signal", supervision.signal != 0 ? Json(signal_name(static_cast<int>(supervision.signal))) : Json()},
      {"replay", replay ? Json{{"capture", replay->capture},
                               {"compared", replay->compared},
                               {"differing", replay->differing}}
                        : Json()}};
}

// Returns the damage that only this closer reading finds.
std::set<std::string> write_journals(std::ostream& out, const Autopsy& autopsy, Symbols& symbols) {
  std::set<std::string> damage;
  for (const std::string_view name : {"launches", "transfers", "programs"}) {
    ListWriter list(out, name);
    JournalVisitor visitor{.launches = name == "launches"};
    if (name == "programs") {
      visitor.on_program = [&](const ProgramView& program) { list.add(program_json(program)); };
    } else {
      visitor.on_task = [&](const TaskView& task) { list.add(task_json(task)); };
    }
    for (const ProcessSummary& summary : autopsy.processes) {
      Recording recording(summary.folder);
      walk_journal(recording, symbols, visitor);
      damage.merge(recording.damage);
    }
  }
  for (const Unchecked& known : autopsy.unchecked) damage.erase(known.reason);
  return damage;
}

}  // namespace

Json location_json(const Location& location) {
  Json json;
  json["file"] = or_null(location.file);
  json["line"] = location.file.empty() ? Json() : Json(location.line);
  json["function"] = or_null(location.function);
  json["binary"] = or_null(location.binary);
  json["offset"] = or_null(location.offset);
  return json;
}

Json own_line_json(const CallSiteRef& origin) {
  const auto line = origin ? origin->own_line : std::nullopt;
  return line ? location_json(*line) : Json();
}

void add_lines(Json& locations, const CallSite& site) {
  for (const auto* line : {&site.own_line, &site.library_line}) {
    if (!*line) continue;
    Json place = location_json(**line);
    if (std::ranges::count(locations, place) == 0) locations.push_back(std::move(place));
  }
}

void add_origin(Json& json, const CallSite& origin) {
  add_lines(json["locations"] = Json::array(), origin);
  json["origin"]["module"] = nullptr;
  json["origin"]["stack"] = list_of(origin.stack, location_json);
}

void add_process(Json& json, const Process& process) {
  json["rank"] = or_null(process.rank);
  json["process"] = unless_zero(process.pid);
  json["host"] = or_null(process.host);
}

Json memory_json(const AllocationView& memory) {
  Json json;
  json["kind"] = name_of(memory.allocation.kind);
  json["number"] = memory.allocation.number;
  json["name"] = or_null(memory.allocation.name);
  json["size"] = memory.allocation.size;
  json["parent"] = or_null(memory.parent_number);
  json["offset"] = memory.allocation.offset;
  json["extent"] = memory.allocation.image ? Json(memory.allocation.image->extent) : Json::array();
  json["allocated_at"] = own_line_json(memory.origin);
  return json;
}

Json finding_json(const Finding& finding, const Autopsy& autopsy) {
  const Incident& incident = finding.incident;
  const TaskView* launch = finding.launch();
  const Json culprit = finding.culprit ? task_json(*finding.culprit) : Json::object();
  Json json;
  json["kind"] = kind_of(incident.cause);
  json["severity"] = name_of(severity_of(incident.cause));
  json["op"] =
      launch != nullptr ? Json(launch->op) : or_null(incident.cause == Cause::failed_call ? incident.op : "");
  json["launch"] = culprit.value("launch", Json());
  json["count"] = finding.count;
  json["message"] = message_of(finding);
  json["space"] = nullptr;
  add_process(json, *finding.process);
  json["api"] = or_null(incident.api);
  for (const char* field : {"device", "stream", "parent", "step"}) json[field] = culprit.value(field, Json());
  // Where a kernel crashed is no place in the host.
  add_origin(json, incident.cause == Cause::kernel_signal ? CallSite() : *finding.origin);
  const bool is_unlaunched = finding.report && launch == nullptr;
  for (const char* field : {"phase", "backward"}) json[field] = culprit.value(field, Json());
  if (finding.culprit && !is_unlaunched) {
    for (const char* field : {"locations", "origin"}) json[field] = culprit.at(field);
  }
  json["capture"] = or_null(finding.capture.string());
  json["capture_problem"] = or_null(finding.evidence.capture_problem);
  json["signal"] = incident.signal != 0 ? Json(signal_name(incident.signal)) : Json();
  json["address"] = incident.address ? address_json(*incident.address) : Json();
  json["nearest"] = list_of(finding.bearings, bearing_json);
  json["call"] = or_null(incident.call);
  json["error"] = or_null(incident.error_name);
  json["error_code"] = incident.error_code != 0 ? Json(incident.error_code) : Json();
  json["log"] = or_null(incident.log);
  json["culprit"] = finding.culprit ? culprit : Json();
  json["suspects"] = list_of(finding.suspects, task_json);
  json["suspect_count"] = incident.suspect_count;
  json["before"] = list_of(finding.before, task_json);
  json["bystanders"] = list_of(finding.bystanders, task_json);
  json["waits_for"] = finding.gate ? task_json(*finding.gate) : Json();
  add_nonfinite(json, finding);
  for (const AncestorView& ancestor : finding.ancestors) {
    if (ancestor.task) add_lines(json["locations"], ancestor.task->site());
  }
  add_exception(json, finding);
  add_report(json, finding);
  add_logged_fault(json, finding);
  add_mismatch(json, finding);
  const Finding* cause = nonfinite_behind(finding, autopsy);
  json["likely_cause"] = cause != nullptr ? Json(message_of(*cause)) : Json();
  add_violation(json, finding);
  add_audit(json, finding);
  json["next"] = list_of(next_steps(finding, autopsy), [](const NextStep& step) { return step.command; });
  return json;
}

void write_json(std::ostream& out, const Autopsy& autopsy, Symbols& symbols, bool with_launches) {
  out << fmt::format(R"({{"schema":{},"launch_count":{})", json_schema, autopsy.launch_count);
  write_list(out, "findings", autopsy.findings,
             [&](const Finding& finding) { return finding_json(finding, autopsy); });
  out << ",\n\"checks\":" << dump(checks_json(autopsy));
  out << ",\n\"audit\":" << dump(audit_totals_json(autopsy));
  write_list(out, "commands", autopsy.supervisions, command_json);
  write_list(out, "processes", autopsy.processes, process_json);
  out << ",\n\"watched\":" << watched_json(autopsy);
  std::vector<Unchecked> unchecked = autopsy.unchecked;
  if (with_launches) {
    for (const std::string& problem : write_journals(out, autopsy, symbols))
      unchecked.push_back({"", problem});
  }
  write_list(out, "unchecked", unchecked, unchecked_json);
  out << "}\n";
}

void write_json(std::ostream& out, const CaptureView& capture) {
  constexpr std::array reasons{"requested", "fault", "hang", "nonfinite", "check"};
  constexpr std::array fidelities{"missing", "original", "maybe-overwritten", "not-read"};
  const auto name_in = [](const auto& names, auto value) {
    return names.at(static_cast<size_t>(value) % names.size());
  };
  const auto storage_json = [&](const StorageView& stored) -> Json {
    return {{"arguments", stored.arguments},
            {"memory", memory_json(*stored.memory)},
            {"input_is", name_in(fidelities, stored.storage.fidelity)},
            {"input", or_null(stored.input.string())},
            {"output", or_null(stored.output.string())},
            {"problem", or_null(stored.storage.problem)}};
  };
  out << dump({{"schema", json_schema},
               {"launch_count", 1},
               {"findings", Json::array()},
               {"unchecked", list_of(capture.unchecked, unchecked_json)},
               {"reason", name_in(reasons, capture.reason)},
               {"launches", Json::array({task_json(capture.launch)})},
               {"programs", Json::array({program_json(capture.program)})},
               {"contents", list_of(capture.storages, storage_json)}})
      << "\n";
}

}  // namespace kautopsy::report
