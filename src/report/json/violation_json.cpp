#include <fmt/core.h>

#include "model/kinds.h"
#include "report/json/json_parts.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

Json source_line_json(const SourceLine& line) {
  Json json = location_json({.file = line.file, .line = line.line, .function = line.function});
  json["column"] = line.column != 0 ? Json(line.column) : Json();
  json["text"] = or_null(line.text);
  return json;
}

Json place_json(const analysis::CallSite& origin) {
  return origin.own_line ? location_json(*origin.own_line) : Json();
}

Json access_json(const BadAccess& access) {
  return {
      {"operation", or_null(access.operation)},
      {"reads", access.reads},
      {"writes", access.writes},
      {"size", access.coordinates.empty() && (access.size != 0 || access.alignment != 0) ? Json(access.size)
                                                                                         : Json()},
      {"alignment", access.alignment != 0 ? Json(access.alignment) : Json()},
      {"offset", or_null(access.offset)},
      {"coordinates", access.coordinates},
      {"work_item", access.work_item},
      {"group", access.group},
      {"lane", access.is_blockwise ? Json(access.lane) : Json()},
      {"hits", access.hits}};
}

Json member_json(const AccessedObject& member) {
  return {{"name", member.name},
          {"element_type", or_null(member.element_type)},
          {"element_size", member.element_size},
          {"begin", member.begin},
          {"end", member.end},
          {"declared_at", member.declaration ? source_line_json(*member.declaration) : Json()}};
}

Json nonfinite_input_json(const NonfiniteInput& input) {
  return {{"name", input.name}, {"value", operand_text(input.value, {})}, {"count", input.count}};
}

Json object_json(const analysis::ViolationView& view, Cause cause) {
  const AccessedObject& object = view.facts.object;
  const bool has_bounds = view.facts.access && view.facts.access->offset && object.is_known;
  return {{"name", or_null(object.name)},
          {"element_type", or_null(object.element_type)},
          {"element_size", object.element_size != 0 ? Json(object.element_size) : Json()},
          {"begin", has_bounds ? Json(object.begin) : Json()},
          {"end", has_bounds ? Json(object.end) : Json()},
          {"shape", object.view ? Json(object.view->shape) : Json()},
          {"strides", object.view ? Json(object.view->strides) : Json()},
          {"memory", view.memory ? memory_json(*view.memory) : Json()},
          {"declared_at", object.declaration ? source_line_json(*object.declaration) : Json()},
          {"released_at",
           cause != Cause::mapped_access && cause != Cause::race && cause != Cause::undefined_readback
               ? place_json(*view.since)
               : Json()},
          {"mapped_at", cause == Cause::mapped_access ? place_json(*view.since) : Json()},
          {"also_argument", cause == Cause::image_aliasing ? or_null(view.facts.other_argument) : Json()},
          {"member", view.facts.member ? member_json(*view.facts.member) : Json()}};
}

std::string_view other_role(Cause cause) {
  if (violation_kind(cause) == "uninitialized") return "read";
  if (cause == Cause::barrier_divergence) return "others waited";
  if (cause == Cause::undefined_arithmetic) return "used";
  return violation_kind(cause) == "race" ? "the other access" : "stored";
}

// A race has both of its sides, even on one line.
void add_other_locations(Json& locations, Cause cause, const BadAccess& other) {
  const std::string_view kind = violation_kind(cause);
  const bool is_own_line = !other.lines.empty() && std::ranges::any_of(locations, [&](const Json& own) {
    return own.at("line") == other.lines.front().line && own.at("text") == or_null(other.lines.front().text);
  });
  if (is_own_line && kind != "race") return;
  for (const SourceLine& line : other.lines) {
    locations.push_back(source_line_json(line));
    if (&line == other.lines.data()) locations.back()["role"] = other_role(cause);
  }
}

Json other_json(const analysis::ViolationView& view) {
  const BadAccess other = view.facts.other.value_or(BadAccess{});
  Json json = access_json(other);
  json.erase("hits");
  json["locations"] = list_of(other.lines, source_line_json);
  json["op"] = view.other_task ? Json(view.other_task->op) : Json();
  json["launch"] = view.other_task ? or_null(view.other_task->task.launch) : Json();
  json["stream"] = view.other_task ? or_null(view.other_task->stream) : Json();
  json["enqueued_at"] = view.other_task ? place_json(*view.other_task->origin) : Json();
  return json;
}

void add_circumstances(Json& json, Cause cause, const analysis::ViolationView& view) {
  constexpr auto names = std::to_array<std::string_view>(
      {"", "branch", "address", "result", "same-group", "other-group", "other-command", "pending-copy",
       "unawaited-copy", "unequal-arguments", "pending-upload", "readback", "other-lane", "same-warp",
       "narrow-scope"});
  const Violation& facts = view.facts;
  if (const auto number = static_cast<size_t>(facts.circumstance); number < names.size())
    json["circumstance"] = or_null(std::string(names.at(number)));
  if (facts.other || view.other_task) json["other_access"] = other_json(view);
  json["remedy"] = or_null(remedy_text(cause, facts));
  if (facts.attendance) {
    json["arrived"] = facts.attendance->arrived;
    json["expected"] = facts.attendance->expected;
  }
  if (const auto& arithmetic = facts.arithmetic) {
    // As text, since JSON has no infinity.
    const auto text = [&](double number) { return operand_text(number, *arithmetic); };
    json["arithmetic"] = {{"operands", list_of(arithmetic->operands, text)},
                          {"result", text(arithmetic->result)}};
  }
}

}  // namespace

void add_violation(Json& json, const analysis::Finding& finding) {
  for (const char* key :
       {"access", "object", "other_access", "circumstance", "remedy", "arrived", "expected", "arithmetic"})
    json[key] = nullptr;
  json["nonfinite_inputs"] =
      list_of(finding.violation ? finding.violation->facts.nonfinite_inputs : std::vector<NonfiniteInput>(),
              nonfinite_input_json);
  if (!finding.violation) return;
  const analysis::ViolationView& view = *finding.violation;
  const auto& access = view.facts.access;
  json["space"] =
      view.facts.object.space.empty() && view.memory ? "global" : or_null(view.facts.object.space);
  json["object"] = object_json(view, finding.incident.cause);
  add_circumstances(json, finding.incident.cause, view);
  if (const auto address = access ? access->address : view.facts.freed_address)
    json["address"] = address_json(*address);
  if (access) json["access"] = access_json(*access);
  const bool is_in_transfer = (finding.culprit && finding.culprit->task.kind == TaskKind::transfer) ||
                              finding.incident.cause == Cause::undefined_readback;
  if (access && !is_in_transfer) {
    json["locations"] = list_of(access->lines, source_line_json);
    if (view.facts.other) add_other_locations(json["locations"], finding.incident.cause, *view.facts.other);
    if (access->code_offset)
      json["locations"].push_back(
          location_json({.binary = kernel_of(finding), .offset = access->code_offset}));
  } else if (view.memory) {
    if (is_waste(finding.incident.cause))
      json["origin"]["stack"] = list_of(view.memory->origin->stack, location_json);
    for (const auto& origin : {view.since, view.memory->origin}) {
      if (origin->own_line) json["locations"].push_back(place_json(*origin));
    }
  }
}

Json checks_json(const analysis::Autopsy& autopsy) {
  const auto rule_json = [](const analysis::SuppressionHits& one) -> Json {
    return {{"line", one.rule.own_line},
            {"rule", suppression_text(one.rule)},
            {"findings", one.findings},
            {"hits", one.hits}};
  };
  return {{"tools", tool_names(autopsy.tools)},
          {"tools_run", tool_names(autopsy.tools_run)},
          {"launches_checked", autopsy.launches_checked},
          {"suppressions", list_of(autopsy.suppressions, rule_json)}};
}

}  // namespace kautopsy::report
