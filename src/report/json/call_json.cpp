// A framework's operators, and the findings about them.
#include "report/json/json_parts.h"
#include "report/text/call_text.h"

namespace kautopsy::report {
namespace {

Json line_or_null(const analysis::CallSiteRef& origin) {
  const auto line = origin ? origin->own_line : std::nullopt;
  return line ? location_json(*line) : Json();
}

Json collective_json(const std::optional<Collective>& place) {
  if (!place) return nullptr;
  return {{"group", place->group},
          {"sequence", place->sequence},
          {"member", place->member},
          {"size", place->size}};
}

Json stray_json(const analysis::Stray& stray) {
  return {{"rank", or_null(stray.process->rank)},
          {"process", stray.process->pid},
          {"op", stray.instead ? Json(stray.instead->op) : Json()},
          {"ended", stray.has_ended},
          {"location", line_or_null(stray.place)}};
}

}  // namespace

void add_call(Json& json, const analysis::TaskView& view) {
  const Call* call = view.call.get();
  json["phase"] = call != nullptr ? Json(name_of(call->phase)) : Json();
  json["overload"] = call != nullptr ? or_null(call->overload) : Json();
  json["collective"] = collective_json(view.task.collective);
  json["backward"] = nullptr;
  if (call == nullptr) return;
  json["origin"]["module"] = or_null(module_of(view));
  if (call->node.empty()) return;
  json["backward"] = {{"node", call->node},
                      {"op", or_null(call->forward_op)},
                      {"stack", view.forward ? list_of(view.forward->stack, location_json) : Json::array()}};
  Json& locations = json["locations"];
  if (const Json line = line_or_null(view.forward); !line.is_null())
    locations.insert(locations.begin(), line);
}

void add_mismatch(Json& json, const analysis::Finding& finding) {
  json["collective"] = nullptr;
  if (!finding.mismatch) return;
  const analysis::CollectiveMismatch& mismatch = *finding.mismatch;
  Json& collective = json["collective"] = collective_json(mismatch.expected.task.collective);
  collective.erase("member");
  collective["waiting"] =
      list_of(mismatch.waiting, [](const auto& process) { return or_null(process->rank); });
  collective["missing"] = list_of(mismatch.strays, stray_json);
  collective["unknown"] = mismatch.unknown;
  collective["location"] = line_or_null(mismatch.expected.origin);
  json["op"] = mismatch.expected.op;
  json["step"] = or_null(mismatch.expected.task.step);
  if (mismatch.blames_one()) return;
  for (const char* field : {"rank", "process", "host"}) json[field] = nullptr;
}

}  // namespace kautopsy::report
