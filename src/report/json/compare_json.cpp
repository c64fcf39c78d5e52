#include <cmath>

#include "report/json/json_stream.h"
#include "report/text/compare_data.h"
#include "report/text/compare_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr size_t most_unmatched_listed = 1000;

Json if_finite(double number) { return std::isfinite(number) ? Json(number) : Json(); }

Json element_json(const std::optional<numeric::Distance::Element>& element, const Tensor* tensor) {
  if (!element) return nullptr;
  return {
      {"index", element->index},
      {"coordinates", tensor != nullptr ? coordinates_of(*tensor, element->index) : std::vector<uint64_t>()},
      {"a", real_json(element->reference)},
      {"b", real_json(element->other)}};
}

Json distance_json(const numeric::Distance& distance, const Tensor* tensor) {
  const auto share = [&](uint64_t count) {
    return static_cast<double>(count) / static_cast<double>(distance.count);
  };
  Json first = element_json(distance.first, tensor);
  if (distance.first) first["bits"] = fmt::format("{:#x}", distance.first_bits);
  return {{"cosine", if_finite(distance.cosine().value_or(NAN))},
          {"max_absolute_error", if_finite(distance.max_absolute)},
          {"max_relative_error", if_finite(distance.max_relative)},
          {"max_ulps", if_finite(distance.max_ulps)},
          {"count", distance.count},
          {"differing", distance.differing},
          {"nonfinite_differing", distance.nonfinite_differing},
          {"share_beyond_0.001", share(distance.beyond_a_thousandth)},
          {"share_beyond_0.005", share(distance.beyond_five_thousandths)},
          {"worst", element_json(distance.worst, tensor)},
          {"first", first}};
}

Json compared_tensor_json(const analysis::TensorComparison& row) {
  const auto side_json = [&](std::optional<Tensor> tensor) -> Json {
    if (!tensor) return nullptr;
    if (tensor->role == Role::inout) tensor->role = row.is_output ? Role::output : Role::input;
    return tensor_json(*tensor);
  };
  const Tensor shown = row.tensors[1].value_or(row.tensors[0].value_or(Tensor{}));
  return {{"name", shown.name},
          {"role", row.is_output ? "output" : "input"},
          {"basis", name_of(row.basis)},
          {"error", row.basis != analysis::Basis::nothing ? if_finite(row.error) : Json()},
          {"reordered", row.is_reordered},
          {"cropped", row.is_cropped},
          {"elements", row.distance ? distance_json(*row.distance, &shown) : Json()},
          {"a", side_json(row.tensors[0])},
          {"b", side_json(row.tensors[1])}};
}

Json divergence_json(const analysis::Divergence& divergence, const analysis::Comparison& comparison,
                     const std::string& message) {
  const auto task_or_null = [](const std::optional<analysis::TaskView>& view) {
    return view ? task_json(*view) : Json();
  };
  const Json launch = task_json(divergence.launch());
  Json json;
  for (const char* field : {"op", "locations", "origin", "launch", "rank", "step", "phase", "process", "api",
                            "device", "stream", "parent"})
    json[field] = launch.at(field);
  for (const auto* other : {&divergence.related, divergence.launches.data()}) {
    for (const Json& location : *other ? task_json(**other).at("locations") : Json::array()) {
      if (std::ranges::count(json["locations"], location) == 0) json["locations"].push_back(location);
    }
  }
  json["reason"] = name_of(divergence.reason);
  json["message"] = message;
  json["certain"] = divergence.is_certain;
  json["tensor"] = or_null(divergence.tensor);
  json["arguments"] = list_of(divergence.arguments, [&](const analysis::ArgumentPair& positions) {
    const ArgumentTexts texts = argument_texts(divergence, positions);
    return Json{{"name", texts.name}, {"a", or_null(texts.values[0])}, {"b", or_null(texts.values[1])}};
  });
  json["tolerance"] = if_finite(comparison.pairs.at(divergence.pair).tolerance);
  json["inherited_by"] = divergence.inherited_by;
  json["tensors"] = list_of(divergence.tensors, compared_tensor_json);
  json["a"] = task_or_null(divergence.launches[0]);
  json["b"] = task_or_null(divergence.launches[1]);
  json["related"] = task_or_null(divergence.related);
  return json;
}

Json launch_ref_json(const analysis::LaunchRef& launch, const analysis::ComparedRun& run) {
  const analysis::Site& site = run.sites.at(launch.site);
  return {{"launch", launch.launch},
          {"op", site.op},
          {"module", or_null(site.module)},
          {"phase", name_of(site.phase)},
          {"location", site.line ? location_json(*site.line) : Json()}};
}

Json pair_json(const analysis::MatchedPair& pair, const analysis::Comparison& comparison) {
  const bool has_figures =
      pair.basis == analysis::Basis::statistics || pair.basis == analysis::Basis::elements;
  return {
      {"rank", or_null(comparison.processes.at(pair.process)[1]->rank)},
      {"step", or_null(pair.step)},
      {"a", launch_ref_json(pair.launches[0], comparison.runs[0])},
      {"b", launch_ref_json(pair.launches[1], comparison.runs[1])},
      {"verdict", name_of(pair.agreement)},
      {"basis", name_of(pair.basis)},
      {"tensor", has_figures ? or_null(comparison.tensor_names.at(pair.tensor)) : Json()},
      {"input_error", if_finite(pair.input_error)},
      {"error", if_finite(pair.error)},
      {"tolerance", if_finite(pair.tolerance)},
      {"elements", pair.distance ? distance_json(comparison.distances.at(*pair.distance), nullptr) : Json()}};
}

Json unmatched_json(const analysis::UnmatchedLaunch& lone, const analysis::Comparison& comparison) {
  Json json{{"run", lone.side == 0 ? "a" : "b"}, {"rank", or_null(lone.rank)}, {"step", or_null(lone.step)}};
  json.update(launch_ref_json(lone.launch, comparison.runs.at(lone.side)));
  return json;
}

}  // namespace

void write_json(std::ostream& out, const analysis::Comparison& comparison, bool with_launches) {
  const auto diverged = [&](const analysis::Divergence& one) {
    return divergence_json(one, comparison, divergence_message(one, comparison));
  };
  Json counts;
  for (uint8_t index = 0; index <= static_cast<uint8_t>(analysis::Agreement::diverged); ++index)
    counts[std::string(name_of(static_cast<analysis::Agreement>(index)))] =
        comparison.count(static_cast<analysis::Agreement>(index));
  const auto run_json = [](const analysis::ComparedRun& run) {
    return Json{{"path", run.folder.string()}, {"launch_count", run.launch_count}};
  };
  std::string head =
      dump({{"schema", json_schema},
            {"matched", comparison.pairs.size()},
            {"first_divergence",
             comparison.divergences.empty() ? Json() : diverged(comparison.divergences.front())},
            {"outcome", name_of(comparison.outcome())},
            {"message", outcome_message(comparison)},
            {"exact", comparison.is_exact},
            {"a", run_json(comparison.runs[0])},
            {"b", run_json(comparison.runs[1])},
            {"counts", counts},
            {"by_statistics", std::ranges::count(comparison.pairs, analysis::Basis::statistics,
                                                 &analysis::MatchedPair::basis)},
            {"divergence_count", comparison.divergence_count},
            {"unmatched_count", comparison.unmatched.size()},
            {"unused_names", comparison.unused_names},
            {"next", next_commands(comparison)}});
  head.pop_back();
  out << head;
  write_list(out, "divergences", comparison.divergences, diverged);
  write_list(out, "undecided", comparison.doubts, [&](const analysis::Divergence& one) {
    return divergence_json(one, comparison, doubt_message(one, comparison));
  });
  write_list(out, "notes", comparison.remarks, [&](const analysis::Remark& remark) {
    Json json = divergence_json(remark.first, comparison, remark_message(remark));
    json["count"] = remark.count;
    return json;
  });
  write_list(out, "settings", comparison.settings, [](const analysis::SettingDifference& one) {
    return Json{{"name", one.name}, {"a", or_null(one.values[0])}, {"b", or_null(one.values[1])}};
  });
  write_list(out, "shapes", comparison.shape_notes, [&](const analysis::ShapeNote& note) {
    constexpr std::array causes{"rows", "padding", "cache"};
    return Json{{"cause", causes.at(static_cast<size_t>(note.cause))},
                {"message", shape_message(note, comparison)},
                {"rank", or_null(note.rank)},
                {"a", note.shapes[0]},
                {"b", note.shapes[1]},
                {"first", note.first},
                {"last", note.last},
                {"count", note.count}};
  });
  write_list(out, "unchecked", comparison.unchecked, unchecked_json);
  const size_t listed = with_launches ? comparison.unmatched.size()
                                      : std::min(comparison.unmatched.size(), most_unmatched_listed);
  write_list(out, "unmatched", std::span(comparison.unmatched).first(listed),
             [&](const auto& lone) { return unmatched_json(lone, comparison); });
  if (with_launches)
    write_list(out, "pairs", comparison.pairs, [&](const auto& pair) { return pair_json(pair, comparison); });
  out << "}\n";
}

}  // namespace kautopsy::report
