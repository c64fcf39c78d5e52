#include "report/page/divergence_verdict.h"

#include <cmath>

#include "report/page/difference_picture.h"
#include "report/page/excerpts.h"
#include "report/page/tensor_rows.h"
#include "report/text/compare_text.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"

namespace kautopsy::report {
namespace {

using analysis::Basis;
using analysis::Divergence;
using analysis::TaskView;
using analysis::TensorComparison;

// The place and its text: two runs may have had other files under one name.
Json marked_in(const Json& excerpt) {
  const Json& lines = excerpt.at("lines");
  const auto at = excerpt.at("marked").get<size_t>() - excerpt.at("first").get<size_t>();
  std::string text = at < lines.size() ? lines[at].get<std::string>() : "";
  return Json::array({excerpt.at("place"), text.erase(0, text.find_first_not_of(' '))});
}

void add_line(const TaskView& launch, std::string_view label, Json& sources) {
  const analysis::CallSiteRef& origin =
      launch.forward && launch.forward->own_line ? launch.forward : launch.origin;
  const auto& line = origin->own_line;
  if (!line) return;
  Json excerpt = host_excerpt(*line, *launch.process, {&origin, 1}, sources.empty() ? 4 : 2);
  if (std::ranges::any_of(sources, [&](const Json& shown) { return marked_in(shown) == marked_in(excerpt); }))
    return;
  excerpt["label"] = label;
  sources.push_back(std::move(excerpt));
}

Json host_lines_of(const Divergence& divergence) {
  Json sources = Json::array();
  for (const size_t side : {1, 0}) {
    if (const auto& launch = divergence.launches.at(side)) add_line(*launch, side == 0 ? "A" : "B", sources);
  }
  if (sources.size() == 1 && divergence.launches[0] && divergence.launches[1]) sources[0].erase("label");
  if (divergence.related) add_line(*divergence.related, divergence.related_side == 0 ? "A" : "B", sources);
  return sources;
}

// The kernels come first.
Json sources_of(const Divergence& divergence) {
  Json sources = Json::array();
  Json last_opening;
  for (const size_t side : {1, 0}) {
    const auto& launch = divergence.launches.at(side);
    if (!launch || divergence.tensors.empty()) continue;
    Json opening = kernel_opening(*launch);
    if (opening.is_null()) continue;
    if (std::exchange(last_opening, opening) == opening) {
      sources.back().erase("label");
      continue;
    }
    opening["label"] = side == 0 ? "A" : "B";
    sources.push_back(std::move(opening));
  }
  for (const Json& line : host_lines_of(divergence)) sources.push_back(line);
  return sources;
}

std::string state_of(const TensorComparison& row) {
  if (!row.tensors[0] || !row.tensors[1]) return row.tensors[0] ? "only in A" : "only in B";
  if (row.basis == Basis::nothing) return "not compared";
  if (row.basis == Basis::hashes) return "identical";
  if (row.is_reordered) return "another order";
  return row.basis == Basis::statistics && row.error == 0 ? "equal statistics"
                                                          : measured_error_text(row.error, row.basis);
}

// The tensor that the reason is about, or else the worst output.
const TensorComparison* subject_of(const Divergence& divergence) {
  const auto weight = [&](const TensorComparison& row) {
    const bool is_named = row.tensors[1] && row.tensors[1]->name == divergence.tensor;
    return std::tuple(is_named && row.basis != Basis::hashes, row.is_output, row.error);
  };
  const auto found = std::ranges::max_element(divergence.tensors, {}, weight);
  return found != divergence.tensors.end() ? &*found : nullptr;
}

Facts figures_of(const TensorComparison& row) {
  const auto& tensor = row.tensors[1];
  if (!row.distance || !tensor) return {};
  const numeric::Distance& distance = *row.distance;
  const auto share = [&](uint64_t part) {
    return fmt::format("{:.3g}%", 100 * static_cast<double>(part) / static_cast<double>(distance.count));
  };
  const auto cosine = distance.cosine();
  Facts figures{{"cosine", cosine ? fmt::format("{:.7g}", *cosine) : "undefined"},
                {"largest error", fmt::format("{:.4g}", distance.max_absolute)},
                {"largest relative", fmt::format("{:.4g}", distance.max_relative)},
                {"in last places", fmt::format("{:.4g}", distance.max_ulps)},
                {"beyond 0.1%", share(distance.beyond_a_thousandth)},
                {"beyond 0.5%", share(distance.beyond_five_thousandths)}};
  if (const auto& worst = distance.worst) {
    figures.emplace_back("worst, at " + tensor_element_text(*tensor, worst->index),
                         fmt::format("{:.9g} in A, {:.9g} in B", worst->reference, worst->other));
  }
  return figures;
}

// A row for each run, or one if they are identical. The last has the result and the picture.
void add_rows(const TensorComparison& row, Json picture, bool is_subject, Json& rows) {
  Json* last = nullptr;
  for (const size_t side : {0, 1}) {
    const auto& tensor = row.tensors.at(side);
    if (!tensor || (row.basis == Basis::hashes && side == 0)) continue;
    const char* run = row.basis == Basis::hashes ? "both" : std::array{"A", "B"}.at(side);
    last =
        &rows.emplace_back(tensor_row(*tensor, fmt::format("{}, {}", row.is_output ? "out" : "in", run),
                                      (row.is_output ? tensor->after : tensor->before).value_or(Contents{})));
  }
  if (last == nullptr) return;
  (*last)["error"] = state_of(row);
  (*last)["is_subject"] = is_subject;
  (*last)["picture"] = std::move(picture);
  (*last)["figures"] = facts_json(figures_of(row));
}

std::vector<NextStep> steps_to_export(const analysis::MatchedPair& pair,
                                      const analysis::Comparison& comparison) {
  std::vector<NextStep> steps;
  for (const size_t side : {0, 1}) {
    const auto& rank = comparison.processes.at(pair.process).at(side)->rank;
    const uint64_t launch = pair.launches.at(side).launch;
    steps.push_back({fmt::format("get these tensors of {} as .npy files", "AB"[side]),
                     fmt::format("kautopsy export {}{} --launches {} -o launch-{}-{}",
                                 shell_word(path_text(comparison.runs.at(side).folder)),
                                 rank ? fmt::format(" --ranks {}", *rank) : "", launch, launch, "ab"[side])});
  }
  return steps;
}

void write_facts(Lines& out, const Divergence& divergence, const analysis::Comparison& comparison) {
  const analysis::MatchedPair& pair = comparison.pairs.at(divergence.pair);
  out.add("  shows in  launch {} of A and {} of B, {}", pair.launches[0].launch, pair.launches[1].launch,
          comparison.runs[1].sites.at(pair.launches[1].site).op);
  if (pair.basis != Basis::nothing && pair.basis != Basis::hashes) {
    out.add("  error     {}{}", measured_error_text(pair.error, pair.basis),
            comparison.is_exact || std::isinf(pair.tolerance)
                ? ""
                : ", of which rounding and the inputs explain " + error_text(pair.tolerance));
  }
  if (!divergence.is_certain) out.add("  caveat    what was recorded cannot clear the launches before it");
  if (divergence.inherited_by > 0)
    out.add("  spreads   to {} of the later launches", divergence.inherited_by);
  for (const analysis::ArgumentPair& positions : divergence.arguments) {
    const auto [name, values] = argument_texts(divergence, positions);
    out.add("  differs   {}: {} in A, {} in B", name, values[0].value_or("not given"),
            values[1].value_or("not given"));
  }
  write_launch_details(out, divergence.launch());
}

}  // namespace

void add_evidence(const Divergence& divergence, const analysis::Comparison& comparison,
                  ProgressLine& progress, Verdict& verdict) {
  verdict.chips = chips_of(divergence.launch());
  verdict.sources = sources_of(divergence);
  verdict.text = text_of([&](Lines& out) { write_facts(out, divergence, comparison); });
  const TensorComparison* subject = subject_of(divergence);
  if (subject != nullptr && subject->distance)
    verdict.next = steps_to_export(comparison.pairs.at(divergence.pair), comparison);
  for (const TensorComparison& row : divergence.tensors) {
    add_rows(row, difference_picture(row, divergence.folders, comparison.is_exact, progress), &row == subject,
             verdict.tensors);
  }
}

}  // namespace kautopsy::report
