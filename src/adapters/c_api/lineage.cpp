#include "c_api/lineage.h"

#include <deque>
#include <map>

#include "c_api/tensors.h"
#include "probe/threads.h"

namespace kautopsy::probe::api {
namespace {

struct Lineage {
  const ValueOriginRef upload = std::make_shared<ValueOrigin>(ValueOrigin{Source::upload});
  const ValueOriginRef uninspected = std::make_shared<ValueOrigin>(ValueOrigin{Source::uninspected});
  // Held for all of a launch, since the judge takes provenance_mutex() for only a part.
  std::mutex mutex;
  std::map<uint32_t, Provenance> devices;
  ValueOriginRef rest = upload;
  std::atomic<bool> has_gap = false;

  Provenance& of(uint32_t device) {
    if (has_gap.exchange(false)) {
      devices.clear();
      rest = uninspected;
    }
    return devices.try_emplace(device, rest).first->second;
  }
};

bool is_written(const Tensor& tensor) { return tensor.role == Role::output || tensor.role == Role::inout; }

bool is_whole(const std::shared_ptr<const Reading>& reading) {
  return reading && reading->contents.statistics && !reading->contents.is_unfinished;
}

// The one that speaks for a whole range: an error if there is one, else anything but `usual`.
ValueOriginRef main_origin(const Provenance& memory, Range range, Special value,
                           const ValueOriginRef& usual) {
  ValueOriginRef found = usual;
  memory.for_each(range, value, [&](Range, const ValueOriginRef& origin) {
    if (origin != usual && found->error == 0) found = origin;
  });
  return found;
}

// A strided tensor arrives packed, so its indices are no addresses. It is followed as a whole.
void carry_over(const Provenance& from, Range source, Provenance& to, Range target,
                const ValueOriginRef& usual) {
  for (const Special value : specials) {
    if (const ValueOriginRef origin = main_origin(from, source, value, usual); origin != usual)
      to.assign(target, value, origin);
  }
}

}  // namespace

void conclude_by_address(Inspected& inspected, const Description& task) {
  auto& lineage = PerProcess<Lineage>::get();
  const std::lock_guard whole_launch(lineage.mutex);
  std::unique_lock lock(provenance_mutex());
  Provenance& device = lineage.of(task.task_key.device);
  std::deque<Provenance> stand_ins;
  for (size_t index = 0; index < task.tensors.size(); ++index) {
    const PlacedTensor& placed = task.tensors[index];
    Operand& operand = inspected.operands[index];
    const DType number = part_of(placed.tensor.dtype);
    const bool is_in_place = is_packed(placed.tensor);
    operand.extent = Extent::packed(number, is_in_place ? placed.address : 0,
                                    packed_size(placed.tensor) / size_of(number));
    operand.provenance = is_in_place ? &device : &stand_ins.emplace_back(lineage.rest);
    if (placed.tensor.role == Role::output) operand.written_end = operand.extent.rows;
    if (is_in_place && is_whole(operand.before) && operand.before->marks.empty())
      device.assign(operand.extent.range(), lineage.rest);
    if (!is_in_place && placed.tensor.role != Role::output)
      carry_over(device, span_of(placed).value_or(Range{}), *operand.provenance, operand.extent.range(),
                 lineage.rest);
  }
  lock.unlock();
  conclude(inspected);
  lock.lock();
  for (size_t index = 0; index < task.tensors.size(); ++index) {
    const Operand& operand = inspected.operands[index];
    if (!is_written(operand.tensor) || !is_floating(operand.tensor.dtype)) continue;
    const Range span = span_of(task.tensors[index]).value_or(Range{});
    if (operand.provenance != &device) {
      carry_over(*operand.provenance, operand.extent.range(), device, span, lineage.rest);
    } else if (!is_whole(operand.after) && (!operand.after || operand.after->marks.empty())) {
      device.assign(span, std::make_shared<ValueOrigin>(ValueOrigin{Source::uninspected, inspected.launch}));
    } else if (operand.after->marks.empty()) {
      // The host may upload here next, which must not pass for the spread of an old error.
      device.assign(span, lineage.rest);
    }
  }
}

void note_unjudged_outputs(const TaskRef& launch, const Description& task, Id error) {
  auto& lineage = PerProcess<Lineage>::get();
  const auto origin = std::make_shared<ValueOrigin>(
      ValueOrigin{error != 0 ? Source::overflow : Source::uninspected, launch, nullptr, error});
  const std::lock_guard whole_launch(lineage.mutex);
  const std::lock_guard lock(provenance_mutex());
  for (const PlacedTensor& placed : task.tensors) {
    if (is_written(placed.tensor))
      lineage.of(task.task_key.device).assign(span_of(placed).value_or(Range{}), origin);
  }
}

void note_unfollowed_launch() { PerProcess<Lineage>::get().has_gap.store(true, std::memory_order_relaxed); }

}  // namespace kautopsy::probe::api
