#include "report/json/json.h"

#include <fmt/core.h>

#include <array>

#include "report/json/json_stream.h"
#include "report/text/phrases.h"
#include "report/text/values.h"
#include "report/text/verdict.h"
#include "report/text/watched.h"

namespace kautopsy::report {
namespace {

using namespace analysis;

Json unless_zero(uint64_t value) { return value != 0 ? Json(value) : Json(); }

// A string, since many readers keep only 53 bits of a number.
Json address_json(uint64_t address) { return fmt::format("{:#x}", address); }

Json own_line_json(const CallSite& origin) {
  return origin.own_line ? location_json(*origin.own_line) : Json();
}

void add_origin(Json& json, const CallSite& origin) {
  json["locations"] = origin.own_line ? Json::array({location_json(*origin.own_line)}) : Json::array();
  json["origin"]["module"] = nullptr;
  json["origin"]["stack"] = list_of(origin.stack, location_json);
}

void add_process(Json& json, const Process& process) {
  json["rank"] = or_null(process.rank);
  json["process"] = unless_zero(process.pid);
  json["host"] = or_null(process.host);
}

Json number_json(const Number& number) {
  return std::visit(
      []<class T>(T value) -> Json {
        if constexpr (std::is_floating_point_v<T>) return real_json(value);
        return value;
      },
      number);
}

Json pointer_json(const PointerView& view) {
  const Pointer& pointer = view.pointer;
  const Json tensor{
      {"name", pointer.tensor}, {"offset", pointer.tensor_offset}, {"size", pointer.tensor_size}};
  return {{"at", pointer.at},
          {"memory", memory_json(*view.memory)},
          {"offset", pointer.offset},
          {"tensor", pointer.tensor.empty() ? Json() : tensor}};
}

Json graph_json(const TaskView& view) {
  const auto& place = view.task.graph;
  if (!place) return nullptr;
  return {{"graph", place->graph},
          {"node", or_null(place->node)},
          {"replay", place->replay},
          {"replayed_at", own_line_json(*(view.replayed ? view.replayed : view.origin))}};
}

Json argument_json(const ArgumentView& view) {
  constexpr std::array kinds{"unknown", "value", "memory", "null", "scratch", "sampler", "address", "text"};
  const Argument& argument = view.argument;
  const auto kind = static_cast<size_t>(argument.kind);
  const bool is_value = argument.kind == ArgumentKind::value;
  const Json lanes =
      list_of(is_value ? decode_value(view.parameter, argument.bytes) : std::vector<Number>(), number_json);
  Json value = lanes.empty() ? Json() : lanes;
  if (lanes.size() == 1) value = lanes.front();
  if (argument.kind == ArgumentKind::sampler || argument.kind == ArgumentKind::text) value = argument.bytes;
  if (argument.kind == ArgumentKind::address) value = address_json(argument.offset);
  Json json;
  json["name"] = view.parameter.name;
  json["type"] = or_null(view.parameter.type);
  json["space"] = or_null(view.parameter.space);
  json["kind"] = kinds.at(kind < kinds.size() ? kind : 0);
  json["value"] = std::move(value);
  json["bytes"] = is_value ? Json(hex_bytes(argument.bytes)) : Json();
  json["memory"] = view.memory ? memory_json(*view.memory) : Json();
  json["offset"] = view.memory ? Json(argument.offset) : Json();
  json["size"] = unless_zero(argument.size);
  json["pointers"] = list_of(view.pointers, pointer_json);
  return json;
}

// All that is known without inspection.
Tensor declared_tensor(const ArgumentView& view) {
  const Parameter& parameter = view.parameter;
  const Allocation& allocation = view.memory->allocation;
  const uint64_t bytes = allocation.size - std::min(allocation.size, view.argument.offset);
  // A vector of three takes the room of four.
  const uint64_t stride = parameter.lanes == 3 ? 4 : parameter.lanes;
  const uint64_t element_size = size_of(parameter.dtype) * stride;
  Tensor tensor{.name = parameter.name, .dtype = parameter.dtype};
  if (element_size != 0) {
    tensor.shape = {bytes / element_size, parameter.lanes};
    tensor.strides = {static_cast<int64_t>(stride), 1};
    tensor.shape.resize(parameter.lanes == 1 ? 1 : 2);
    tensor.strides.resize(tensor.shape.size());
  }
  return tensor;
}

Json bearing_json(const Bearing& bearing) {
  return {{"argument", or_null(bearing.argument)},
          {"memory", memory_json(*bearing.memory)},
          {"start", address_json(bearing.start)},
          {"offset", bearing.offset},
          {"text", bearing_text(bearing)}};
}

Json program_json(const ProgramView& view) {
  constexpr std::array forms{"source", "binary", "intermediate", "built-in"};
  Json units = Json::array();
  for (const Unit& unit : view.program.units) {
    units.push_back({{"form", forms.at(std::min(static_cast<size_t>(unit.form), forms.size() - 1))},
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

Json memory_json(const AllocationView& memory) {
  Json json;
  json["kind"] = name_of(memory.allocation.kind);
  json["number"] = memory.allocation.number;
  json["name"] = or_null(memory.allocation.name);
  json["size"] = memory.allocation.size;
  json["parent"] = or_null(memory.parent_number);
  json["offset"] = memory.allocation.offset;
  json["extent"] = memory.allocation.image ? Json(memory.allocation.image->extent) : Json::array();
  json["allocated_at"] = own_line_json(*memory.origin);
  return json;
}

Json task_json(const TaskView& view) {
  const Task& task = view.task;
  Json json;
  json["launch"] = or_null(task.launch);
  json["op"] = view.op;
  json["task"] = task.id;
  json["status"] = name_of(view.progress);
  add_process(json, *view.process);
  json["step"] = or_null(task.step);
  json["range"] = or_null(task.range);
  json["parent"] = or_null(task.parent);
  json["symbol"] = or_null(view.symbol);
  json["graph"] = graph_json(view);
  json["checked"] = task.checked_by != 0;
  json["tools"] = tool_names(task.checked_by);
  json["has_lines"] = task.has_lines;
  json["api"] = or_null(view.api);
  json["device"] = or_null(view.device);
  json["stream"] = or_null(view.stream);
  json["thread"] = task.thread;
  json["time_ns"] = task.time_ns;
  json["program"] = unless_zero(view.program);
  json["global_size"] = task.global_size;
  json["local_size"] = task.local_size;
  json["global_offset"] = task.global_offset;
  json["scratch_size"] = task.scratch_size;
  json["waits_for"] = task.waits_for;
  json["arguments"] = list_of(view.arguments, argument_json);
  Json& tensors = json["tensors"] = list_of(view.tensors, tensor_json);
  for (const ArgumentView& argument : view.arguments) {
    if (argument.memory && task.launch && view.tensors.empty())
      tensors.push_back(tensor_json(declared_tensor(argument)));
  }
  add_description(json, view);
  add_origin(json, *view.origin);
  add_call(json, view);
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
  const CallSite own_place = incident.cause == Cause::kernel_signal ? CallSite() : *finding.origin;
  const bool is_unlaunched = finding.report && launch == nullptr;
  add_origin(json, finding.culprit && !is_unlaunched ? *finding.culprit->origin : own_place);
  for (const char* field : {"phase", "backward"}) json[field] = culprit.value(field, Json());
  if (finding.culprit && finding.culprit->call) {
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
  add_report(json, finding);
  add_mismatch(json, finding);
  add_violation(json, finding);
  json["next"] = list_of(next_steps(finding, autopsy), [](const NextStep& step) { return step.command; });
  return json;
}

void write_json(std::ostream& out, const Autopsy& autopsy, Symbols& symbols, bool with_launches) {
  out << fmt::format(R"({{"schema":{},"launch_count":{})", json_schema, autopsy.launch_count);
  write_list(out, "findings", autopsy.findings,
             [&](const Finding& finding) { return finding_json(finding, autopsy); });
  out << ",\n\"checks\":" << dump(checks_json(autopsy));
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
