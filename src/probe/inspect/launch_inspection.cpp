#include "probe/inspect/launch_inspection.h"

#include <fmt/core.h>

#include <algorithm>

#include "probe/inspect/inspector.h"
#include "probe/inspect/nonfinite_evidence.h"
#include "probe/memory/captures.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

Reading read_at(const char* memory, const Readout& readout) {
  const Extent& extent = readout.extent;
  const char* data = memory + (extent.offset - readout.region->start);
  const std::array shape{extent.rows, extent.lanes};
  const std::array strides{static_cast<int64_t>(extent.row_stride),
                           static_cast<int64_t>(size_of(extent.dtype))};
  return read_tensor({data, extent.dtype, shape, std::span(strides).first(extent.is_packed() ? 0 : 2)},
                     readout.reading->depth);
}

Reading collect_readout(Readout& readout) {
  if (readout.address != nullptr) return read_at(readout.address, readout);
  if (readout.on_device) return readout.on_device->result();
  if (readout.copy && readout.copy->contents()) return read_at(readout.copy->destination(), readout);
  return {.contents = {.problem =
                           readout.problem.empty() ? "the driver did not let it be read" : readout.problem}};
}

bool is_done(const Reading& reading) { return static_cast<const PlannedReading&>(reading).is_done; }

bool is_usable(const std::shared_ptr<const Reading>& reading) {
  return !reading || (is_done(*reading) && reading->contents.statistics);
}

// Without both readings, old values cannot be told from the launch's work.
void leave_unjudged(const TaskRef& launch, Operand& operand) {
  if (operand.before && !is_done(*operand.before)) {
    unchecked(launch->op(), "an input was not inspected: the task before it had failed");
    operand.before = nullptr;
  }
  if (!operand.after) return;
  operand.after = std::make_shared<Reading>(Reading{operand.after->contents, {}});
  const std::lock_guard lock(provenance_mutex());
  operand.provenance->assign(operand.extent.range(),
                             std::make_shared<ValueOrigin>(ValueOrigin{Source::uninspected, launch}));
}

}  // namespace

void PlannedInspection::take(Moment moment) noexcept {
  LiveTask& launch = *inspected_.launch;
  try {
    // Some drivers run our commands behind a launch that a failed gate has cancelled.
    if (!launch.was_cancelled()) collect_readouts(moment);
  } catch (const std::exception& error) {
    recorder().log.lose(error);
  }
  if (moment == Moment::after) {
    Inspector::close(launch);
  } else {
    launch.stage = Stage::may_run;
  }
}

void PlannedInspection::collect_readouts(Moment moment) {
  const LiveTask& launch = *inspected_.launch;
  for (Readout& readout : readouts(moment)) {
    Reading& reading = *readout.reading;
    reading = collect_readout(readout);
    if (reading.contents.problem.empty()) reading.contents.problem = readout.problem;
    readout.reading->is_done = true;
    readout.copy.reset();
    const Contents& contents = reading.contents;
    if (!contents.statistics) {
      unchecked(launch.op(), "an argument was not inspected: " + contents.problem);
    } else if (readout.reading->depth.save && !contents.is_saved && !readout.problem.empty()) {
      unchecked(launch.op(), "a tensor was not saved: " + readout.problem);
    }
  }
  if (moment == Moment::after) conclude_with_readings();
}

void PlannedInspection::conclude_with_readings() {
  const LiveTask& launch = *inspected_.launch;
  inspector().apply_writes_before(launch);
  bool has_marks = false;
  for (Operand& operand : inspected_.operands) {
    if (!is_usable(operand.before) || !is_usable(operand.after)) leave_unjudged(inspected_.launch, operand);
    for (const auto* reading : {operand.before.get(), operand.after.get()})
      has_marks = has_marks || (reading != nullptr && !reading->marks.empty());
  }
  if (inspected_.wants.stats) record_statistics(inspected_);
  if (!has_marks || !inspected_.wants.nonfinite) return;
  inspected_.scalars = nonfinite_scalars(launch, *use_);
  inspected_.rivals = [this](const Operand& operand) { return rivals_for(operand); };
  inspected_.capture = [this](Evidence& evidence) { capture_into(evidence); };
  judge_nonfinite(inspected_);
}

std::vector<TaskRef> PlannedInspection::rivals_for(const Operand& operand) const {
  const numeric::Marks made =
      operand.after->marks.since(operand.before ? operand.before->marks : numeric::Marks());
  const auto is_surely_its_own = [&](Special value) {
    return made.first(value, operand.written_begin, operand.written_end).has_value();
  };
  inspected_.launch->is_suspect = true;
  std::vector<TaskRef> tasks;
  if (std::ranges::any_of(specials, is_surely_its_own)) return tasks;
  for (const Rival& rival : inspector().copy_of(*rivals_)) {
    const auto is_in_its_range = [&](Special value) {
      const Extent& extent = operand.extent;
      return made.first(value, extent.index_from(rival.range.begin), extent.index_from(rival.range.end))
          .has_value();
    };
    const LiveTask& task = *rival.task;
    if (rival.memory != operand.provenance || task.open_gate() || task.progress == Progress::failed ||
        std::ranges::none_of(specials, is_in_its_range))
      continue;
    // One that has been judged without a finding saw none of these values.
    if (task.stage == Stage::concluded && !task.is_suspect) continue;
    if (task.stage == Stage::awaits_first_readout && is_taken_in_place) continue;
    if (std::ranges::find(tasks, rival.task) == tasks.end()) tasks.push_back(rival.task);
  }
  return tasks;
}

void PlannedInspection::capture_into(Evidence& evidence) const {
  Usage usage{.is_fresh = is_taken_in_place && inspector().copy_of(*rivals_).empty()};
  for (const Region& region : regions_) {
    const ParameterUse& parameter = use_->parameters.at(region.argument);
    if (parameter.reads) usage.read.insert(region.root->allocation()->id);
    if (parameter.writes) usage.written.insert(region.root->allocation()->id);
  }
  if (use_->follows_pointers || !inspected_.launch->indirect_allocations.empty()) usage = {};
  capture(inspected_.launch, snapshot_.get(), CaptureReason::nonfinite, false, evidence, usage);
}

}  // namespace kautopsy::probe
