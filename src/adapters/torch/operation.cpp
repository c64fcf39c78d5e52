#include "torch/operation.h"

#include <map>

#include "torch/audit/spikes.h"
#include "torch/runtime.h"
#include "torch/triton/kernels.h"

namespace kautopsy::pytorch {
namespace {

// A formula that has masked its NaNs this often will do so again, and is not worth a copy each time.
constexpr uint32_t max_saves_for_a_place = 4;

// Whether GradScaler would still skip a step over an overflow and try a smaller scale.
std::atomic<bool> scale_can_shrink = true;

thread_local Id error_of_region;

struct Storages {
  probe::Lineage lineage;
  std::mutex mutex;
  std::map<std::string, uint32_t> saves_by_place;
};

bool may_save_at(const std::string& place) {
  Storages& storages = probe::PerProcess<Storages>::get();
  const std::lock_guard lock(storages.mutex);
  return ++storages.saves_by_place[place] <= max_saves_for_a_place;
}

probe::Capturer capturer_of(const probe::TaskRef& launch, std::shared_ptr<const SavedCall> saved) {
  return [launch, saved = std::move(saved)](Evidence& evidence) {
    write_capture(*launch, saved.get(), CaptureReason::nonfinite, evidence);
  };
}

std::shared_ptr<const probe::Reading> reading_of(const Readout& readout) {
  if (!readout.contents) return nullptr;
  return std::make_shared<probe::Reading>(probe::Reading{*readout.contents, {}, readout.firsts});
}

void take_readings(const Operation& operation, std::vector<probe::Operand>& operands) {
  for (size_t index = 0; index < operands.size(); ++index) {
    const Side& side = operation.sides[index];
    probe::Operand& operand = operands[index];
    operand.before = reading_of(side.before);
    operand.after = reading_of(side.after);
    operand.ingredients = side.ingredients;
    operand.tensor.label = side.label;
    if (side.is_poison) operand.explanations.of_value[Special::nan] = Source::poison;
    // What it adopts was there before, and may have an origin already.
    if (operation.facts->flow == Flow::adopts && side.after.nonfinite() > 0) {
      operand.tensor.role = Role::input;
      operand.before = std::move(operand.after);
      operand.after = nullptr;
    }
  }
}

// For a value in memory that no outermost operator has written.
Source source_of_outsiders(const Operation& operation, const Tensor& tensor) {
  if (operation.site != nullptr && operation.site->takes_shared_memory) return Source::handed_over;
  // A lone number, as in `x[i] = nan`, is a fill value and no data.
  if (operation.facts->flow == Flow::adopts) return tensor.shape.empty() ? Source::constant : Source::upload;
  if (!operation.call->forward_op.empty()) return Source::unknown;
  return operation.follows_gap ? Source::uninspected : Source::upload;
}

probe::Inspected evidence_of(const Operation& operation) {
  const Facts& facts = *operation.facts;
  probe::Inspected inspected{
      .launch = operation.launch,
      .circumstances = {.flow = facts.flow,
                        .is_exchange = facts.is_collective,
                        .has_late_results = facts.is_collective,
                        .is_loss_scaled = operation.is_scaled && scale_can_shrink,
                        .is_in_optimizer = operation.call->phase == Phase::optimizer,
                        .may_be_masked = operation.node != nullptr,
                        .is_followed = true},
      .scalars = operation.scalars,
      .place = (operation.site != nullptr ? operation.site->place : "") + " " + operation.call->node,
      .is_elementwise = facts.is_pointwise,
      .names_outsiders = true,
      .lost_epsilon = operation.lost_epsilon,
      .disposal = operation.destination != Destination::unknown ? Disposal::exports : facts.disposal,
      .destination = operation.destination,
      .is_recomputation = operation.site != nullptr && operation.site->is_recomputing};
  inspected.operands.reserve(operation.sides.size());
  for (const Side& side : operation.sides) {
    const Tensor& tensor = operation.call->tensors[inspected.operands.size()];
    // torch.tensor() allocates, writes its data without an operator, and then adopts the result.
    inspected.operands.push_back({.tensor = tensor,
                                  .extent = {.rows = side.count},
                                  .memory = side.storage.holder ? std::optional(side.storage) : std::nullopt,
                                  .span = side.span,
                                  .is_dense = side.is_dense,
                                  .outside = source_of_outsiders(operation, tensor),
                                  .is_fresh = facts.flow == Flow::adopts && !facts.writes_arguments,
                                  .is_weight = side.is_weight});
  }
  take_readings(operation, inspected.operands);
  if (facts.kernel) explain_stores(facts, inspected.operands);
  return inspected;
}

void submit_to_judge(Operation& operation) {
  const bool is_at_hand = operation.save != nullptr;
  const auto read_again = [&] {
    if (const auto deepen = std::exchange(operation.deepen, nullptr)) deepen(operation);
  };
  const auto has_nan = [&](Readout Side::* moment) {
    return std::ranges::any_of(operation.sides,
                               [&](const Side& side) { return (side.*moment).count(Special::nan) > 0; });
  };
  // Only the bits tell the poison that an operator has left in its own output from a NaN that it has made.
  const bool may_be_poison =
      probe::process_config().poison && has_nan(&Side::after) && !has_nan(&Side::before);
  if (may_be_poison) read_again();
  probe::Inspected inspected = evidence_of(operation);
  inspected.deepen = [&] {
    read_again();
    take_readings(operation, inspected.operands);
    inspected.history = operation.growth->history();
  };
  inspected.capture = [&](Evidence& evidence) {
    capturer_of(operation.launch, operation.save ? operation.save() : nullptr)(evidence);
  };
  if (auto accusation = lineage().judge(inspected)) {
    const bool saves = operation.save && may_save_at(inspected.place + operation.facts->name);
    operation.node->accusations.emplace_back(
        std::move(accusation), capturer_of(operation.launch, saves ? operation.save() : nullptr));
  }
  if (inspected.new_finding == 0 || operation.facts->name != "compiled region") return;
  if (is_at_hand) {
    error_of_region = inspected.new_finding;
  } else {
    probe::record_rerun(
        {inspected.new_finding, "its inputs had gone when its device answered; --sync keeps them"}, nullptr);
  }
}

void follow_values(Operation& operation) {
  const Facts& facts = *operation.facts;
  const auto needs_judge = [&](const Side& side) {
    const auto& after = side.after.contents;
    return side.after.nonfinite() > 0 || (after && !after->statistics) ||
           ((facts.flow == Flow::adopts || is_in_training(operation.destination)) &&
            side.before.nonfinite() > 0) ||
           (facts.flow != Flow::allocates && lineage().follows(side.storage.key));
  };
  if (facts.is_collective || std::ranges::any_of(operation.sides, needs_judge)) {
    submit_to_judge(operation);
    return;
  }
  for (size_t index = 0; index < operation.sides.size(); ++index) {
    const Side& side = operation.sides[index];
    const Tensor& tensor = operation.call->tensors[index];
    if (!side.storage.holder || !is_written(tensor.role) || !is_floating(tensor.dtype)) continue;
    if (facts.flow == Flow::allocates) {
      lineage().note_written(side.storage, side.span, operation.launch, Source::unwritten);
      if (probe::process_config().poison && !facts.writes_arguments)
        lineage().note_written(side.storage, side.span, operation.launch, Source::poison);
    } else if (side.is_dense && !lineage().is_empty()) {
      lineage().note_finite(side.storage, side.span);
    }
  }
}

void record_statistics(const Operation& operation) {
  Inspection inspection{*operation.launch, std::vector<Tensor>(operation.sides.size())};
  for (size_t index = 0; index < operation.sides.size(); ++index) {
    // The loss, and what a kernel's output held, are read only for the judge.
    const Role role = operation.call->tensors[index].role;
    const bool is_input = role != Role::workspace && role != Role::output;
    if (operation.wants.inputs && is_input)
      inspection.tensors[index].before = operation.sides[index].before.contents;
    if (operation.wants.outputs) inspection.tensors[index].after = operation.sides[index].after.contents;
  }
  probe::record_inspection(inspection, operation.launch->needs);
}

}  // namespace

Id take_error_of_region() { return std::exchange(error_of_region, 0); }

probe::Lineage& lineage() { return probe::PerProcess<Storages>::get().lineage; }

void conclude(Operation& operation) {
  if (operation.wants.stats) record_statistics(operation);
  if (!operation.wants.nonfinite) return;
  if (operation.spike != SpikeState::unwatched) judge_spike(operation);
  follow_values(operation);
  double largest = 0;
  for (const Side& side : operation.sides) largest = std::max(largest, side.after.largest());
  const Task& launch = *operation.launch;
  if (operation.is_sampled)
    operation.growth->add({launch.step.value_or(0), launch.launch.value_or(0), largest});
  if (operation.facts->updates_loss_scale) scale_can_shrink = operation.sides.at(0).after.largest() > 1;
}

void conclude(Node& node) {
  for (auto& [accusation, capture] : node.accusations)
    lineage().settle(*accusation, node.candidates, std::move(capture));
}

}  // namespace kautopsy::pytorch
