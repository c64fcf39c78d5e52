#include "probe/inspect/nonfinite_judge.h"
#include "probe/nonfinite.h"
#include "probe/readouts.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

struct ProvenanceLock {
  std::mutex mutex;
};

void record_inspection(const Inspected& inspected) {
  Inspection inspection{*inspected.launch, {}};
  inspection.tensors.reserve(inspected.operands.size());
  for (const Operand& operand : inspected.operands) {
    Tensor& tensor = inspection.tensors.emplace_back(with_contents(operand));
    if (!inspected.wants.inputs) tensor.before.reset();
    if (!inspected.wants.outputs) tensor.after.reset();
  }
  recorder().log.add_inspection(inspection, inspected.launch->needs);
}

}  // namespace

uint64_t Extent::index_from(uint64_t byte) const {
  if (byte <= offset || row_stride == 0) return 0;
  const uint64_t size = size_of(dtype);
  const uint64_t lane = std::min((((byte - offset) % row_stride) + size - 1) / size, lanes);
  return ((byte - offset) / row_stride * lanes) + lane;
}

Tensor with_contents(const Operand& operand) {
  Tensor tensor = operand.tensor;
  if (operand.before && tensor.role != Role::output) tensor.before = operand.before->contents;
  if (operand.after) tensor.after = operand.after->contents;
  return tensor;
}

std::mutex& provenance_mutex() { return PerProcess<ProvenanceLock>::get().mutex; }

void conclude(const Inspected& inspected) {
  if (inspected.wants.stats) record_inspection(inspected);
  if (inspected.wants.nonfinite) judge_nonfinite(inspected);
}

}  // namespace kautopsy::probe
