// Tensors, and the findings about their numbers.
#include <cmath>

#include "model/imported.h"
#include "report/json/json_parts.h"
#include "report/text/cause_text.h"
#include "report/text/number_text.h"

namespace kautopsy::report {
namespace {

Json extreme_json(DType dtype, double rounded, const std::optional<uint64_t>& exact) {
  if (exact) return dtype == DType::int64 ? Json(static_cast<int64_t>(*exact)) : Json(*exact);
  constexpr double exact_integers = 0x1p53;
  return !is_floating(dtype) && std::abs(rounded) <= exact_integers ? Json(static_cast<int64_t>(rounded))
                                                                    : Json(rounded);
}

void add_contents(Json& json, DType dtype, const Contents& contents) {
  const Statistics statistics = contents.statistics.value_or(Statistics{});
  const auto moment = [&](Json value) { return statistics.finite() > 0 ? std::move(value) : Json(); };
  const auto count = [&](uint64_t value) { return contents.statistics ? Json(value) : Json(); };
  json["min"] = moment(extreme_json(dtype, statistics.min, statistics.exact_min));
  json["max"] = moment(extreme_json(dtype, statistics.max, statistics.exact_max));
  json["mean"] = moment(statistics.mean);
  json["l2"] = moment(statistics.l2);
  json["nan"] = count(statistics.nan);
  json["posinf"] = count(statistics.posinf);
  json["neginf"] = count(statistics.neginf);
  json["counts_exact"] = contents.statistics ? Json(has_exact_counts(contents)) : Json();
  json["hash"] = or_null(contents.hash);
  json["saved"] = contents.is_saved;
  json["unfinished"] = contents.is_unfinished;
  json["problem"] = or_null(contents.problem);
}

// An imported finding has 0 for a count that its dump does not give.
Json count_json(uint64_t count) { return count != 0 ? Json(count) : Json(); }

Json strides_json(const Tensor& tensor) {
  if (!tensor.strides.empty()) return tensor.strides;
  std::vector<uint64_t> strides(tensor.shape.size(), 1);
  for (size_t axis = strides.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * tensor.shape[axis - 1];
  return strides;
}

Json ancestor_json(const analysis::AncestorView& view) {
  return {{"tensor", view.ancestor.tensor},
          {"value", name_of(view.ancestor.value)},
          {"source", name_of(view.ancestor.source)},
          {"first_index", or_null(view.ancestor.first_index)},
          {"task", view.task ? task_json(*view.task) : Json()},
          {"memory", view.memory ? memory_json(*view.memory) : Json()},
          {"text", ancestor_text(view)}};
}

Json consequence_json(const analysis::ConsequenceView& view) {
  return {{"launch", or_null(view.launch.task.launch)},
          {"op", view.launch.op},
          {"tensor", view.consequence.tensor},
          {"value", name_of(view.consequence.value)},
          {"elements", count_json(view.consequence.count)}};
}

Json fate_json(const analysis::Finding& finding) {
  return {{"kind", name_of(finding.fate.value_or(Destination::unknown))},
          {"task", finding.fate_launch ? task_json(*finding.fate_launch) : Json()}};
}

Json rerun_json(const Rerun& rerun, const analysis::CallSite& site) {
  return {{"op", or_null(rerun.op)},
          {"node", or_null(rerun.node)},
          {"module", or_null(site.module.value_or(""))},
          {"stack", list_of(site.stack, location_json)},
          {"problem", or_null(rerun.problem)}};
}

}  // namespace

Json tensor_json(const Tensor& tensor) {
  Json json;
  json["name"] = tensor.name;
  json["parameter"] = or_null(tensor.label);
  json["role"] = name_of(tensor.role);
  json["dtype"] = or_null(std::string(kautopsy::name_of(tensor.dtype)));
  json["shape"] = tensor.shape;
  json["strides"] = strides_json(tensor);
  json["layout"] = or_null(tensor.layout);
  // What the launch leaves: for an input, that is what it found.
  const bool is_written = tensor.role == Role::inout || tensor.role == Role::output;
  add_contents(json, tensor.dtype,
               (is_written || tensor.after ? tensor.after : tensor.before).value_or(Contents{}));
  json["before"] = nullptr;
  if (tensor.before && (is_written || tensor.after))
    add_contents(json["before"], tensor.dtype, *tensor.before);
  return json;
}

void add_nonfinite(Json& json, const analysis::Finding& finding) {
  const auto& facts = finding.incident.nonfinite;
  const bool was_seen = facts && facts->source != Source::overflow;
  json["value"] = was_seen ? Json(name_of(facts->value)) : Json();
  json["source"] = facts ? Json(name_of(facts->source)) : Json();
  json["tensor"] = facts ? or_null(facts->tensor) : Json();
  json["first_index"] = facts ? or_null(facts->first_index) : Json();
  json["elements"] = was_seen ? count_json(facts->count) : Json();
  json["tensors"] = facts ? list_of(facts->tensors, tensor_json) : Json::array();
  json["history"] = list_of(facts ? facts->history : std::vector<Magnitude>(), [](const Magnitude& sample) {
    return Json{{"step", sample.step}, {"launch", sample.launch}, {"largest", sample.largest}};
  });
  json["ancestors"] = list_of(finding.ancestors, ancestor_json);
  json["consequences"] = list_of(finding.consequences, consequence_json);
  json["consequence_count"] = finding.consequence_count;
  json["fate"] = facts ? fate_json(finding) : Json();
  json["uncompiled"] = finding.rerun ? rerun_json(*finding.rerun, *finding.rerun_site) : Json();
  Json& locations = json["locations"];
  if (finding.rerun && finding.rerun_site->own_line)
    locations.insert(locations.begin(), location_json(*finding.rerun_site->own_line));
  for (const analysis::AncestorView& ancestor : finding.ancestors) {
    const auto place = ancestor.place();
    if (place && std::ranges::count(locations, location_json(*place)) == 0)
      locations.push_back(location_json(*place));
  }
}

}  // namespace kautopsy::report
