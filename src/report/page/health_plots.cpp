#include "report/page/health_plots.h"

#include <cmath>

#include "analysis/health.h"
#include "report/page/document.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr size_t max_trainings = 8;
constexpr size_t max_layers = 96;
constexpr size_t max_columns = 256;

std::string cut_to_depth(const std::string& name, size_t depth) {
  size_t end = 0;
  for (size_t part = 0; part < depth && end != std::string::npos; ++part) end = name.find('.', end + 1);
  return name.substr(0, end);
}

struct Layers {
  std::vector<std::string> names;
  std::map<uint32_t, size_t> of_parameter;
};

// The parameters themselves, or else the innermost modules of which there are few enough.
Layers layers_of(const analysis::Recording& recording) {
  constexpr size_t deepest = 12;
  Layers layers;
  for (size_t depth = deepest; depth > 0; --depth) {
    Layers tried;
    std::map<std::string, size_t> known;
    for (const auto& [number, parameter] : recording.parameters) {
      const auto [entry, is_new] = known.try_emplace(cut_to_depth(parameter.name, depth), known.size());
      if (is_new) tried.names.push_back(label_of(entry->first));
      tried.of_parameter[number] = entry->second;
    }
    // A very deep model keeps its blocks, rather than becoming one row.
    if (tried.names.size() < max_layers / 8 && !layers.names.empty() && layers.names.size() <= 4 * max_layers)
      break;
    layers = std::move(tried);
    if (layers.names.size() <= max_layers) break;
  }
  layers.names.resize(std::min(layers.names.size(), 4 * max_layers));
  return layers;
}

// The largest of several steps, so that no peak is lost. A value that is not finite beats all.
void raise_to(std::optional<double>& cell, std::optional<double> value) {
  if (value && (!cell || !std::isfinite(*value) || *value > *cell)) cell = value;
}

Json cells_json(const std::vector<std::optional<double>>& cells) {
  return list_of(cells, [](std::optional<double> cell) {
    if (!cell) return Json();
    return std::isfinite(*cell) ? Json::parse(fmt::format("{:.4g}", *cell), nullptr, false)
                                : Json("not finite");
  });
}

Json training_json(const analysis::Recording& recording, const std::vector<StepHealth>& steps) {
  using Row = std::vector<std::optional<double>>;
  const Layers layers = layers_of(recording);
  const size_t columns = std::min(steps.size(), max_columns);
  Row loss(columns);
  Row scale(columns);
  std::vector<uint64_t> firsts(columns, UINT64_MAX);
  std::vector<uint64_t> lasts(columns);
  std::vector<uint64_t> skipped(columns);
  std::array<std::vector<Row>, 3> norms;
  norms.fill(std::vector<Row>(layers.names.size(), Row(columns)));
  uint64_t skipped_before = 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepHealth& step = steps[index];
    const size_t column = index * columns / steps.size();
    firsts[column] = std::min(firsts[column], step.step);
    lasts[column] = std::max(lasts[column], step.step);
    skipped[column] += step.skipped_so_far -
                       std::min(std::exchange(skipped_before, step.skipped_so_far), step.skipped_so_far);
    raise_to(loss[column], step.loss);
    raise_to(scale[column], step.loss_scale);
    std::vector<std::array<std::optional<double>, 3>> sums(layers.names.size());
    for (const ParameterNorms& one : step.norms) {
      const auto layer = layers.of_parameter.find(one.parameter);
      if (layer == layers.of_parameter.end() || layer->second >= sums.size()) continue;
      const std::array<std::optional<double>, 3> parts{one.weight, one.gradient, one.update};
      for (size_t kind = 0; kind < parts.size(); ++kind) {
        std::optional<double>& sum = sums[layer->second].at(kind);
        if (const auto part = parts.at(kind)) sum = std::hypot(sum.value_or(0), *part);
      }
    }
    for (size_t layer = 0; layer < sums.size(); ++layer) {
      for (size_t kind = 0; kind < norms.size(); ++kind)
        raise_to(norms.at(kind)[layer][column], sums[layer].at(kind));
    }
  }
  const Process& process = *recording.process;
  return {{"title", label_of(process.rank ? labelled("rank ", process.rank) : process_title(process))},
          {"steps", firsts},
          {"last_steps", lasts},
          {"loss", cells_json(loss)},
          {"loss_scale", cells_json(scale)},
          {"skipped", skipped},
          {"layers", layers.names},
          {"weight", list_of(norms[0], cells_json)},
          {"gradient", list_of(norms[1], cells_json)},
          {"update", list_of(norms[2], cells_json)}};
}

}  // namespace

Json health_plots(const analysis::Autopsy& autopsy, std::vector<Unchecked>& unchecked) {
  std::vector<const analysis::ProcessSummary*> trainers;
  for (const analysis::ProcessSummary& summary : autopsy.processes) {
    if (analysis::has_steps(summary.folder)) trainers.push_back(&summary);
  }
  const size_t count = trainers.size();
  // Those with findings are worth a place.
  std::set<std::optional<uint32_t>> ranks_with_findings;
  for (const analysis::Finding& finding : autopsy.findings) ranks_with_findings.insert(finding.process->rank);
  if (count > max_trainings) {
    std::ranges::stable_partition(
        trainers, [&](const auto* one) { return ranks_with_findings.contains(one->process->rank); });
    trainers.resize(max_trainings);
  }
  Json trainings = Json::array();
  for (const analysis::ProcessSummary* summary : trainers) {
    analysis::Recording recording(summary->folder);
    const std::vector<StepHealth> steps = analysis::steps_of(recording);
    if (!steps.empty()) trainings.push_back(training_json(recording, steps));
    for (const std::string& problem : recording.damage) {
      if (std::ranges::count(unchecked, problem, &Unchecked::reason) == 0) unchecked.push_back({"", problem});
    }
  }
  return trainings.empty() ? Json() : Json{{"trainings", trainings}, {"left_out", count - trainers.size()}};
}

}  // namespace kautopsy::report
