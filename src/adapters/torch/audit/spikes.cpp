#include "torch/audit/spikes.h"

#include <cmath>

#include "probe/process.h"

namespace kautopsy::pytorch {

// One line of an optimizer works on all parameters, and its gradients have been judged already.
bool may_spike(const abi::Call& call, Phase phase) {
  const Flow flow = call.facts->flow;
  return probe::process_config().audit && phase != Phase::optimizer &&
         (flow == Flow::computes || flow == Flow::opaque);
}

double largest_scalar(const abi::Call& call) {
  double largest = 0;
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    const bool is_operand = scalar.kind == abi::ScalarKind::integer && call.facts->is_pointwise;
    const std::vector<Slot>& slots = call.facts->parameters;
    if (scalar.slot < slots.size() && slots[scalar.slot].name == "alpha" && is_operand) continue;
    largest = std::fmax(largest, std::abs(is_operand ? static_cast<double>(scalar.integer) : scalar.real));
  }
  return largest;
}

double largest_result(std::span<const Side> sides) {
  double largest = 0;
  for (const Side& side : sides) {
    if (side.after.nonfinite() > 0) return 0;
    largest = std::max(largest, side.after.largest());
  }
  return largest;
}

void judge_spike(const Operation& operation) {
  probe::audit::Peaks& peaks = operation.growth->peaks;
  probe::audit::Magnitudes now{operation.launch->step.value_or(0), largest_result(operation.sides)};
  if (operation.spike == SpikeState::unseen && !peaks.admits(now.step, now.result)) return;
  AuditFacts facts;
  for (size_t index = 0; index < operation.sides.size(); ++index) {
    const Side& side = operation.sides[index];
    const Tensor& tensor = operation.call->tensors[index];
    if (!is_floating(tensor.dtype)) continue;
    if (side.before.nonfinite() > side.before.count(Special::neginf)) return;
    if (side.before.contents && tensor.role != Role::workspace) {
      now.inputs.push_back(side.before.largest());
      now.count = std::max(now.count, side.count);
    }
    if (side.after.largest() != now.result || !facts.tensor.empty()) continue;
    facts.tensor = tensor.name;
    facts.dtype = tensor.dtype;
    facts.count = side.count;
  }
  now.inputs.push_back(operation.largest_scalar);
  peaks.judge(operation.launch, operation.call->phase, std::move(now), std::move(facts),
              [&](Evidence& evidence) {
                const auto saved = operation.save ? operation.save() : nullptr;
                write_capture(*operation.launch, saved.get(), CaptureReason::requested, evidence);
              });
}

}  // namespace kautopsy::pytorch
