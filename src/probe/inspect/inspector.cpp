#include "probe/inspect/inspector.h"

#include <fmt/core.h>

#include <algorithm>

#include "probe/memory/memories.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

constexpr uint64_t max_separate_rows = 4096;
constexpr size_t uses_between_sweeps = 256;

using Moment = LaunchInspection::Moment;

bool has_floating_field(const ParameterUse& parameter) {
  return std::ranges::any_of(parameter.fields, [](const Field& field) { return is_floating(field.dtype); });
}

bool holds_floats(const ParameterUse& parameter, const Region& region) {
  return region.memory->allocation()->image ? is_floating(region.memory->traits.image_dtype)
                                            : has_floating_field(parameter);
}

// Such an image has a pitch of its own, so its bytes and its buffer's do not line up.
bool is_image_of_buffer(const Region& region) {
  return region.memory->allocation()->image && region.memory.get() != region.root;
}

Range written_range(const Region& region) {
  return is_image_of_buffer(region) ? Range{0, region.root->allocation()->size} : region.range;
}

std::optional<Region> side_of(const Argument& argument) {
  auto memory = argument.kind == ArgumentKind::memory ? memories().find(argument.allocation) : nullptr;
  if (!memory) return std::nullopt;
  Region region = region_of(std::move(memory), argument.offset);
  // A rectangle has no size, and may reach to the end.
  if (argument.size != 0) region.range.end = std::min(region.range.end, region.range.begin + argument.size);
  return region;
}

std::vector<Range> rows_written(const Flight& transfer, Range range) {
  const std::vector<uint64_t>& sizes = transfer.task->global_size;
  const auto [row_pitch, slice_pitch] = transfer.pitches;
  if (row_pitch == 0 || sizes.size() != 3 || sizes[1] > max_separate_rows ||
      sizes[2] > max_separate_rows / std::max<uint64_t>(sizes[1], 1))
    return {range};
  std::vector<Range> rows;
  for (uint64_t row = 0; row < sizes[1] * sizes[2]; ++row) {
    const uint64_t begin = range.begin + (row % sizes[1] * row_pitch) + (row / sizes[1] * slice_pitch);
    rows.push_back({begin, begin + sizes[0]});
  }
  return rows;
}

Write write_by(const TaskRef& task, Source source, std::shared_ptr<MemoryHistory> history,
               const Region& region) {
  const Range range = written_range(region);
  return {std::make_shared<ValueOrigin>(ValueOrigin{source, task}),
          std::move(history),
          {{range.begin, std::min(range.end, region.next_argument)}}};
}

void report_blind_spots(const LiveTask& launch, const KernelUse& use, const Wants& wants) {
  Notes& notes = recorder().notes;
  if (!use.problem.empty())
    notes.unchecked(launch.op(), "its element types and its outputs are guessed: " + use.problem);
  if (use.follows_pointers || !launch.indirect_allocations.empty())
    notes.unchecked(launch.op(), "memory that it reaches only through pointers is not inspected");
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    const Argument& argument = launch.arguments[index];
    const ParameterUse& parameter = use.parameters.at(index);
    const bool is_unknown = argument.kind == ArgumentKind::address || argument.kind == ArgumentKind::unset;
    if (is_unknown && (parameter.reads || parameter.writes))
      notes.unchecked(launch.op(), fmt::format("{} points into no known allocation", parameter.name));
    if (argument.kind != ArgumentKind::memory || !parameter.fields.empty() || !parameter.writes) continue;
    if (wants.nonfinite && !launch.needed<Defined<Allocation>>(argument.allocation)->image)
      notes.unchecked(launch.op(), fmt::format("the element type of {} is unknown", parameter.name));
  }
}

}  // namespace

std::shared_ptr<const KernelUse> Inspector::known_use(Id kernel) {
  const auto known = uses_.find(kernel);
  return known != uses_.end() ? known->second.second : nullptr;
}

std::shared_ptr<const KernelUse> Inspector::learn_use(const LiveTask& launch) {
  {
    const std::lock_guard lock(mutex_);
    if (auto use = known_use(launch.kernel)) return use;
  }
  const auto kernel = launch.needed<Defined<Kernel>>(launch.kernel);
  std::string problem;
  auto signature = launch.on_stream->runtime->signature_of(kernel, *launch.on_stream->on_device, problem);
  auto use = std::make_shared<const KernelUse>(*kernel, std::move(signature), std::move(problem));
  const std::lock_guard lock(mutex_);
  if (uses_.size() % uses_between_sweeps == 0)
    std::erase_if(uses_, [](const auto& entry) { return entry.second.first.expired(); });
  uses_[launch.kernel] = {kernel, use};
  return use;
}

const std::shared_ptr<MemoryHistory>& Inspector::history_of(const Region& region, uint64_t period) {
  Memory& root = *region.root;
  if (root.history && root.history->period == period) return root.history;
  Source source =
      root.traits.starts_with_data || root.traits.changes_unseen ? Source::upload : Source::unwritten;
  if (root.born_in_period != period) source = Source::uninspected;
  return root.history = std::make_shared<MemoryHistory>(
             std::make_shared<ValueOrigin>(ValueOrigin{source, nullptr, root.allocation()}), period);
}

void Inspector::add_write(const TaskRef& task, const Region& region, uint64_t period) {
  const auto& history = history_of(region, period);
  history->add_write(task, written_range(region), nullptr);
  writes_.add(write_by(task, Source::uninspected, history, region));
}

void Inspector::add_indirect_writes(const Flight& launch, uint64_t period) {
  for (const Id id : launch.task->indirect_allocations) {
    if (auto memory = launch.memory(id)) add_write(launch.task, region_of(std::move(memory), 0), period);
  }
}

void Inspector::follow_transfer(const Flight& flight, uint64_t period) {
  const TaskRef& task = flight.task;
  // Declared before the lock: letting go of memory can call the driver.
  const std::optional<Region> to = side_of(task->arguments.at(0));
  const std::optional<Region> from = side_of(task->arguments.at(1));
  const std::lock_guard lock(mutex_);
  if (flight.effect == Effect::map && (to || from))
    history_of(to ? *to : *from, period)->map(task, (to ? *to : *from).range, to.has_value());
  if (!to) return;
  if (flight.effect == Effect::unmap) {
    history_of(*to, period)->unmap();
    return;
  }
  Write write = write_by(task, flight.effect == Effect::fill ? Source::fill : Source::upload,
                         history_of(*to, period), *to);
  write.to->add_write(task, written_range(*to), nullptr);
  write.ranges = rows_written(flight, write.ranges.front());
  if (from && flight.effect == Effect::move) {
    write.from = history_of(*from, period);
    write.source = written_range(*from);
  }
  writes_.add(std::move(write));
}

void Inspector::follow(const Flight& flight, uint64_t period) {
  const bool is_transfer = flight.task->kind == TaskKind::transfer;
  const std::vector<Region> regions = is_transfer ? std::vector<Region>() : regions_of(flight);
  {
    const std::lock_guard lock(mutex_);
    const auto use = known_use(flight.task->kernel);
    for (const Region& region : regions) {
      if (use ? use->parameters.at(region.argument).writes : !region.memory->traits.is_read_only)
        add_write(flight.task, region, period);
    }
    add_indirect_writes(flight, period);
  }
  if (is_transfer) follow_transfer(flight, period);
  writes_.apply_oldest();
}

void Inspector::plan_readouts(PlannedInspection& inspection, size_t region_index, Operand& operand) const {
  const Wants& wants = inspection.inspected_.wants;
  const LiveTask& launch = *inspection.inspected_.launch;
  const Region& region = inspection.regions_[region_index];
  MemoryHistory& history = *inspection.histories_[region_index];
  const Range range = operand.extent.range();
  const bool is_stable = !trusts_nothing_ && !region.root->traits.changes_unseen &&
                         !is_image_of_buffer(region) && !history.is_contested(range, launch);
  const auto overwrites_it = [&](const Region& other) {
    return other.root == region.root && written_range(other).overlaps(range) &&
           inspection.use_->parameters[other.argument].writes;
  };
  const bool is_overwritten = std::ranges::any_of(inspection.regions_, overwrites_it);
  const bool marks = wants.nonfinite && is_floating(operand.tensor.dtype);
  const auto add = [&](Moment moment, bool is_kept, bool may_recall) -> PlannedRef {
    // What an output held before is never shown.
    const bool needs_moments = operand.tensor.role != Role::output || !may_recall;
    const Depth depth{marks, is_kept, is_kept && wants.tensors, needs_moments};
    if (!marks && !is_kept) return nullptr;
    if (PlannedRef known = may_recall && is_stable ? history.recall(operand.extent, depth, launch) : nullptr)
      return known;
    auto reading = std::make_shared<PlannedReading>();
    reading->depth = depth;
    inspection.readouts(moment).push_back(
        {&region, operand.extent, reading, is_stable && moment == Moment::after});
    return reading;
  };
  operand.provenance = &history.provenance;
  const Role role = operand.tensor.role;
  if (role == Role::workspace) return;
  const bool is_written_whole =
      operand.written_begin == 0 && operand.written_end >= operand.extent.rows * operand.extent.lanes;
  // What the launch leaves alone can be read afterwards, which saves a command.
  if (role != Role::output || !is_written_whole) {
    operand.before = add(is_overwritten ? Moment::before : Moment::after,
                         wants.stats && wants.inputs && role != Role::output, true);
  }
  if (role != Role::input) operand.after = add(Moment::after, wants.stats && wants.outputs, false);
}

InspectionRef Inspector::plan(const Flight& launch) {
  const TaskRef& task = launch.task;
  const Wants& wants = launch.wants;
  const uint64_t period = launch.period;
  std::shared_ptr<const KernelUse> use = learn_use(*task);
  report_blind_spots(*task, *use, wants);
  auto inspection = std::make_shared<PlannedInspection>();
  inspection->inspected_ = {.launch = task, .wants = wants};
  inspection->use_ = std::move(use);
  inspection->regions_ = regions_of(launch);
  inspection->rivals_ = std::make_shared<Rivals>();
  inspection->snapshot_ = launch.snapshot;
  const std::vector<Region>& regions = inspection->regions_;
  std::vector<Operand>& operands = inspection->inspected_.operands;
  operands.reserve(regions.size());

  std::unique_lock lock(mutex_);
  for (const Region& region : regions) inspection->histories_.push_back(history_of(region, period));
  for (size_t index = 0; index < regions.size(); ++index) {
    const size_t first = operands.size();
    add_operands(*task, *inspection->use_, regions, index, operands);
    for (Operand& operand : std::span(operands).subspan(first)) plan_readouts(*inspection, index, operand);
  }
  for (size_t index = 0; index < regions.size(); ++index) {
    const ParameterUse& parameter = inspection->use_->parameters[regions[index].argument];
    if (!parameter.writes) continue;
    const auto& history = inspection->histories_[index];
    history->add_write(task, written_range(regions[index]), inspection->rivals_);
    if (wants.nonfinite && holds_floats(parameter, regions[index])) continue;
    const Source source =
        wants.nonfinite && !parameter.fields.empty() ? Source::reinterpreted : Source::uninspected;
    writes_.add(write_by(task, source, history, regions[index]));
  }
  add_indirect_writes(launch, period);
  for (const auto& history : inspection->histories_) inspection->versions_.push_back(history->version());
  const bool is_needed = wants.stats || !inspection->after_.empty();
  if (is_needed) {
    task->stage = inspection->before_.empty() ? Stage::may_run : Stage::awaits_first_readout;
    for (const auto& history : inspection->histories_) history->last_inspected = task;
    ++pending_count_;
    recorder().log.count_open_inspections(1);
  }
  lock.unlock();
  if (is_verbose()) {
    say(fmt::format("task {} has tensors read: {} before it, {} after it", task->id,
                    inspection->before_.size(), inspection->after_.size()));
  }
  writes_.apply_oldest();
  return is_needed ? inspection : nullptr;
}

void Inspector::commit(const InspectionRef& inspection, bool was_launched) {
  const std::lock_guard lock(mutex_);
  inspection->was_launched_ = was_launched;
  for (const Readout& readout : inspection->after_) {
    if (!was_launched || !readout.can_be_remembered) continue;
    const size_t index = readout.region - inspection->regions_.data();
    inspection->histories_[index]->remember(readout.extent, readout.reading, inspection->inspected_.launch,
                                            inspection->versions_[index]);
  }
  bytes_held_ += inspection->bytes_held;
  pending_[inspection->inspected_.launch->stream].push_back(inspection);
}

void Inspector::distrust_all() {
  const std::lock_guard lock(mutex_);
  trusts_nothing_ = true;
}

void Inspector::prepare(const Flight& flight) {
  const LiveTask& task = *flight.task;
  const bool is_chosen = flight.wants.any();
  if (is_chosen) learn_use(task);
  // Tasks that are not before this one in its stream may seem unfinished only for want of a poll.
  const bool changes_stream = last_stream_.exchange(task.stream, std::memory_order_relaxed) != task.stream ||
                              !task.on_stream->in_order;
  if (!is_chosen) return;
  if (changes_stream) probe::poll();
  wait_for_room([this] { return bytes_held_.load(); });
}

void add_inspection_listeners() {
  events.preparing.add([](Flight& flight) {
    if (flight.period != 0) inspector().prepare(flight);
  });
  events.tracked.add([](Flight& flight) {
    if (flight.wants.any()) {
      flight.inspection = inspector().plan(flight);
    } else {
      inspector().follow(flight, flight.period);
    }
  });
  events.issued.add([](Flight& flight) {
    if (flight.inspection)
      inspector().commit(
          std::static_pointer_cast<PlannedInspection>(std::exchange(flight.inspection, nullptr)),
          flight.accepted);
  });
  events.writes_out_of_sight.add([] { inspector().distrust_all(); });
  events.polled.add([](bool is_thorough) {
    if (Inspector* inspecting = PerProcess<Inspector>::peek()) inspecting->poll(is_thorough);
  });
  events.finishing.add([](bool) {
    if (Inspector* inspecting = PerProcess<Inspector>::peek()) inspecting->finish();
  });
  events.exiting.add([] {
    if (Inspector* inspecting = PerProcess<Inspector>::peek()) inspecting->report_unfinished();
  });
}

Rivals Inspector::copy_of(const Rivals& rivals) {
  const std::lock_guard lock(mutex_);
  return rivals;
}

}  // namespace kautopsy::probe
