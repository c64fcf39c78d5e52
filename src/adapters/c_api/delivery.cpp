#include "c_api/delivery.h"

#include <fmt/core.h>

#include <algorithm>

#include "c_api/arguments.h"
#include "c_api/roomy_stack.h"
#include "c_api/tensors.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::probe::api {
namespace {

// Each takes a file descriptor of the program's, and a compressor of about 1 MiB.
constexpr uint32_t max_tensors_being_saved = 128;

struct OpenTensorFiles {
  std::atomic<uint32_t> count = 0;
};

// Null if too many are out.
std::shared_ptr<void> take_file_ticket() {
  auto& files = PerProcess<OpenTensorFiles>::get();
  const uint32_t count = ++files.count;
  const std::shared_ptr<void> ticket(&files, [](OpenTensorFiles* given) { --given->count; });
  return count <= max_tensors_being_saved ? ticket : nullptr;
}

std::optional<Depth> depth_for(const Tensor& tensor, const Wants& wants, bool side_is_kept) {
  const bool keeps = wants.stats && side_is_kept;
  const bool judges = wants.nonfinite && is_floating(tensor.dtype);
  if (tensor.role == Role::workspace || (!keeps && !judges)) return std::nullopt;
  return Depth{.marks = judges, .hash = keeps, .save = keeps && wants.tensors};
}

bool is_short(const std::shared_ptr<const Reading>& reading) {
  return reading && (!reading->contents.statistics || reading->contents.is_unfinished);
}

// Values are followed through each device's memory, by address.
struct DeviceMemories {
  Lineage lineage;
  std::atomic<bool> has_new_gap = false;
  std::atomic<bool> has_had_gap = false;
};

DeviceMemories& device_memories() {
  auto& memories = PerProcess<DeviceMemories>::get();
  if (memories.has_new_gap.exchange(false)) {
    memories.has_had_gap = true;
    memories.lineage.forget_all();
  }
  return memories;
}

void judge_by_address(Inspected& inspected, const Operator& task) {
  DeviceMemories& memories = device_memories();
  const MemoryRef device{task.task_key.device};
  bool is_finite = true;
  for (size_t index = 0; index < task.tensors.size(); ++index) {
    const Tensor& placed = task.tensors[index];
    Operand& operand = inspected.operands[index];
    const DType number = part_of(operand.tensor.dtype);
    operand.extent = Extent::packed(number, placed.address, packed_size(operand.tensor) / size_of(number));
    operand.memory = device;
    operand.is_dense = is_packed(operand.tensor);
    // A strided tensor arrives packed, so its indices are no addresses.
    if (!operand.is_dense) operand.span = span_of(placed).value_or(Range{});
    operand.outside = memories.has_had_gap ? Source::uninspected : Source::upload;
    if (operand.tensor.role == Role::output) operand.written_end = operand.extent.rows;
    is_finite = is_finite && (!operand.after || operand.after->marks.empty());
    if (operand.is_dense && operand.before && !is_short(operand.before) && operand.before->marks.empty() &&
        !memories.lineage.is_empty())
      memories.lineage.note_finite(device, operand.extent.range());
  }
  if (!is_finite) {
    const OperatorTraits traits = traits_of(task.type);
    inspected.circumstances = {.flow = traits.is_method ? Flow::computes : traits.flow,
                               .is_exchange = traits.error_growth == ErrorGrowth::collective};
  }
  memories.lineage.judge(inspected);
}

}  // namespace

void note_unjudged_outputs(const TaskRef& launch, const Operator& task, Id error) {
  Lineage& lineage = device_memories().lineage;
  for (const Tensor& placed : task.tensors) {
    if (!is_written(placed.role)) continue;
    lineage.note_written({task.task_key.device}, span_of(placed).value_or(Range{}), launch,
                         error != 0 ? Source::overflow : Source::uninspected, error);
  }
}

void note_unfollowed_launch() {
  PerProcess<DeviceMemories>::get().has_new_gap.store(true, std::memory_order_relaxed);
}

Delivery::Delivery(TaskRef launch, Ref<Operator> task, Wants wants)
    : launch_(std::move(launch)), task_(std::move(task)), wants_(wants), slots_(2 * task_->tensors.size()) {
  for (size_t index = 0; index < task_->tensors.size(); ++index) {
    const Tensor& tensor = task_->tensors[index];
    if (tensor.role != Role::output)
      slot(index, KAUTOPSY_BEFORE).depth = depth_for(tensor, wants, wants.inputs);
    if (tensor.role == Role::output || tensor.role == Role::inout)
      slot(index, KAUTOPSY_AFTER).depth = depth_for(tensor, wants, wants.outputs);
  }
  count_open_inspections(1);
}

uint32_t Delivery::wanted() const {
  uint32_t moments = 0;
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].depth) moments |= index % 2 == 0 ? KAUTOPSY_BEFORE : KAUTOPSY_AFTER;
  }
  return moments;
}

void Delivery::open(Slot& slot, const Tensor& tensor) {
  Depth depth = slot.depth.value_or(Depth{});
  if (depth.save) slot.file_ticket = take_file_ticket();
  depth.save = slot.file_ticket != nullptr;
  slot.arriving = std::make_unique<ReadingInPieces>(tensor.dtype, depth);
}

void Delivery::finish(Slot& slot, const Tensor& tensor) {
  const auto arriving = std::move(slot.arriving);
  const auto ticket = std::move(slot.file_ticket);
  Reading reading;
  on_roomy_stack([&] { reading = arriving->finish(); });
  Contents& contents = reading.contents;
  contents.is_unfinished = slot.received < packed_size(tensor);
  if (slot.depth && slot.depth->save && !ticket)
    contents.problem =
        fmt::format("it was not saved: {} others were arriving at once", max_tensors_being_saved);
  if (contents.is_unfinished && contents.problem.empty())
    contents.problem = fmt::format("only {} of its {} bytes arrived", slot.received, packed_size(tensor));
  slot.reading = std::make_shared<Reading>(std::move(reading));
}

void Delivery::add(const kautopsy_chunk& chunk) {
  require(chunk.tensor < task_->tensors.size(), "the task has no tensor with the chunk's index");
  const Tensor& tensor = task_->tensors[chunk.tensor];
  const uint64_t size = packed_size(tensor);
  require(chunk.offset <= size && chunk.size <= size - chunk.offset, "the chunk goes past its tensor's end");
  Slot& target = slot(chunk.tensor, chunk.moment);
  const std::lock_guard lock(target.mutex);
  if (!target.depth || target.is_closed || chunk.size == 0) return;
  if (chunk.offset != target.received) {
    throw Refusal(KAUTOPSY_ERROR_OUT_OF_ORDER, fmt::format("the next chunk of {} starts at byte {}, not {}",
                                                           tensor.name, target.received, chunk.offset));
  }
  if (!target.arriving) open(target, tensor);
  on_roomy_stack([&] { target.arriving->append({static_cast<const char*>(chunk.data), chunk.size}); });
  target.received += chunk.size;
  if (target.received == size) finish(target, tensor);
}

std::shared_ptr<const Reading> Delivery::take(size_t tensor, uint32_t moment) {
  const Tensor& described = task_->tensors[tensor];
  Slot& source = slot(tensor, moment);
  const std::lock_guard lock(source.mutex);
  source.is_closed = true;
  if (!source.depth) return nullptr;
  if (packed_size(described) == 0) open(source, described);
  if (source.arriving) finish(source, described);
  if (!source.reading)
    source.reading = std::make_shared<Reading>(
        Reading{{.problem = "none of it had arrived when its launch, dump or process ended"}, {}});
  const Contents& contents = source.reading->contents;
  // A launch that failed has no outputs to give.
  const bool is_excused = moment == KAUTOPSY_AFTER && launch_->progress == Progress::failed;
  if (!is_excused && (is_short(source.reading) || (source.depth->save && !contents.is_saved)))
    unchecked(launch_->name, fmt::format("{}: {}", described.name, contents.problem));
  return std::move(source.reading);
}

void Delivery::close(Id error) {
  const std::lock_guard lock(closing_);
  if (std::exchange(is_closed_, true)) return;
  judge(error);
  count_open_inspections(-1);
}

void Delivery::judge(Id error) {
  Inspected inspected{.launch = launch_, .wants = wants_};
  for (size_t index = 0; index < task_->tensors.size(); ++index) {
    inspected.operands.push_back({.tensor = task_->tensors[index],
                                  .before = take(index, KAUTOPSY_BEFORE),
                                  .after = take(index, KAUTOPSY_AFTER)});
  }
  const bool lacks_input = std::ranges::any_of(inspected.operands, [](const Operand& operand) {
    return is_floating(operand.tensor.dtype) && is_short(operand.before);
  });
  if (wants_.stats) record_statistics(inspected);
  if (wants_.nonfinite && !lacks_input && error == 0) {
    judge_by_address(inspected, *task_);
    return;
  }
  for (const Operand& operand : inspected.operands) {
    if (error != 0 || !operand.after || operand.after->marks.empty()) continue;
    unchecked(launch_->name, fmt::format("{} is not finite, and without all inputs nobody can be blamed",
                                         operand.tensor.name));
  }
  if (wants_.nonfinite) {
    note_unjudged_outputs(launch_, *task_, error);
  } else {
    note_unfollowed_launch();
  }
}

}  // namespace kautopsy::probe::api
