#include <fcntl.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "cli/export_target.h"
#include "cli/exports.h"
#include "cli/opened_run.h"
#include "cli/places.h"
#include "config/selection.h"
#include "report/export/csv.h"
#include "report/export/health.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"
#include "store/journal.h"

namespace kautopsy::cli {
namespace {

bool is_among(const std::vector<NumberRange>& ranges, uint64_t number) {
  return ranges.empty() || std::ranges::any_of(ranges, [&](const NumberRange& range) {
           return range.first <= number && number <= range.last;
         });
}

class HealthExport {
 public:
  using Visitor = std::function<void(const analysis::Recording&, const std::vector<StepHealth>&)>;

  HealthExport(const ExportArguments& arguments, const Selection& selection)
      : opened_(arguments.path),
        selection_(selection),
        patterns_(arguments.tensors.begin(), arguments.tensors.end()) {
    if (selection != Selection{.steps = selection.steps, .ranks = selection.ranks})
      throw InputError("the health of a training is chosen only by --steps, --ranks and --tensor");
    for (const store::ProcessFolder& folder : opened_.run().processes()) {
      if (analysis::has_steps(folder))
        processes_.emplace_back(analysis::Recording(folder).process->rank, folder);
    }
    if (processes_.empty())
      throw InputError("this run has no training steps; record a training with --audit");
    std::ranges::stable_sort(processes_, {}, &decltype(processes_)::value_type::first);
  }

  void for_each_process(const Visitor& visit) {
    for (const auto& [rank, folder] : processes_) {
      if (!is_among(selection_.ranks, rank.value_or(0))) continue;
      analysis::Recording recording(folder);
      const std::vector<StepHealth> steps = chosen_steps(recording);
      damage_.merge(recording.damage);
      step_count_ += steps.size();
      if (!steps.empty()) visit(recording, steps);
    }
    if (step_count_ == 0 && damage_.empty())
      throw InputError("nothing was exported: the selection matches no step");
  }

  void write_csv(const std::function<void(std::string_view)>& write) {
    std::string_view header = report::health_csv_header;
    for_each_process([&](const analysis::Recording& recording, const std::vector<StepHealth>& steps) {
      write(std::exchange(header, ""));
      for (const StepHealth& step : steps) write(report::health_csv_rows(recording, step));
    });
  }

  // Each process is one of TensorBoard's runs.
  void write_events(const ExportTarget& target) {
    for_each_process([&](const analysis::Recording& recording, const std::vector<StepHealth>& steps) {
      const auto rank = recording.process->rank;
      store::Path folder = target.draft();
      if (processes_.size() > 1) {
        const bool is_named =
            rank && std::ranges::count(processes_, rank, &decltype(processes_)::value_type::first) == 1;
        folder /= is_named ? store::Path(fmt::format("rank-{}", *rank)) : recording.folder.path.filename();
      }
      store::create_private_folders(folder);
      const uint64_t start_ns = steps.front().time_ns;
      store::File file(folder / fmt::format("events.out.tfevents.{}.kautopsy", start_ns / 1'000'000'000),
                       O_WRONLY | O_CREAT | O_EXCL);
      file.append(report::first_tensorboard_event(start_ns));
      for (const StepHealth& step : steps) {
        target.checkpoint();
        file.append(report::tensorboard_event(recording, step));
      }
    });
  }

  int finish(const std::string& output) const {
    report::Lines out(stderr);
    for (const std::string& problem : damage_) out.add("kautopsy: {}", problem);
    if (output != "-") out.add("kautopsy: exported {} to {}", report::counted(step_count_, "step"), output);
    return damage_.empty() ? 0 : exit_status::bad_input;
  }

 private:
  std::vector<StepHealth> chosen_steps(analysis::Recording& recording) const {
    std::set<uint32_t> chosen;
    for (const auto& [number, parameter] : recording.parameters) {
      const std::string& name = parameter.name;
      if (std::ranges::any_of(patterns_, [&](const Pattern& pattern) { return pattern.matches(name); }))
        chosen.insert(number);
    }
    std::vector<StepHealth> steps = analysis::steps_of(recording);
    std::erase_if(steps, [&](const StepHealth& step) { return !is_among(selection_.steps, step.step); });
    if (patterns_.empty()) return steps;
    for (StepHealth& step : steps)
      std::erase_if(step.norms,
                    [&](const ParameterNorms& norms) { return !chosen.contains(norms.parameter); });
    return chosen.empty() ? std::vector<StepHealth>() : steps;
  }

  OpenedRun opened_;
  Selection selection_;
  std::vector<Pattern> patterns_;
  std::vector<std::pair<std::optional<uint32_t>, store::ProcessFolder>> processes_;
  std::set<std::string> damage_;
  uint64_t step_count_ = 0;
};

}  // namespace

bool has_only_health(const std::string& path) {
  const store::RunDirectory run(folder_meant_by(path.empty() ? latest_runs().front().string() : path));
  const std::vector<store::ProcessFolder> processes = run.processes();
  return std::ranges::any_of(processes, analysis::has_steps) &&
         std::ranges::all_of(processes, [](const store::ProcessFolder& folder) {
           return store::list_segments(folder.inspections()).empty();
         });
}

int export_health(const ExportArguments& arguments, const Selection& selection, bool is_for_tensorboard) {
  HealthExport job(arguments, selection);
  if (arguments.output == "-") {
    job.write_csv([](std::string_view text) { std::cout << text; });
    return job.finish(arguments.output);
  }
  const ExportTarget target(arguments.output, is_for_tensorboard, arguments.force);
  if (is_for_tensorboard) {
    job.write_events(target);
  } else {
    store::File file(target.draft(), O_WRONLY | O_CREAT | O_EXCL);
    file.append(report::byte_order_mark);
    job.write_csv([&](std::string_view text) {
      target.checkpoint();
      file.append(text);
    });
  }
  target.publish(target.draft());
  return job.finish(arguments.output);
}

}  // namespace kautopsy::cli
