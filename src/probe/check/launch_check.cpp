#include "probe/check/launch_check.h"

#include <fmt/core.h>

#include <bit>

#include "probe/check/definedness.h"
#include "probe/check/lifetimes.h"
#include "probe/memory/snapshot.h"

namespace kautopsy::probe {
namespace {

constexpr uint64_t max_report_size = 64 * mebibyte;
constexpr uint64_t max_unread_reports = gibibyte;
constexpr size_t max_listed_ranges = size_t{1} << 20;
constexpr uint64_t max_work_items = uint64_t{1} << 48;
constexpr uint64_t largest_alignment = 128;
constexpr uint32_t all_axes_flat = 0b111;

uint64_t alignment_of(uint64_t number) { return uint64_t{1} << std::countr_zero(number | largest_alignment); }

void copy_dimensions(const std::vector<uint64_t>& sizes, std::array<uint64_t, 3>& copy) {
  std::copy_n(sizes.begin(), std::min(sizes.size(), copy.size()), copy.begin());
}

void require_within_limits(const LaunchFacts& facts) {
  uint64_t items = 1;
  for (const uint64_t size : facts.global_size) {
    if (__builtin_mul_overflow(items, size, &items) || items > max_work_items)
      throw Uncheckable("a launch has more than the limit of 2^48 work-items");
  }
}

void add_list(const Zones& zones, size_t list, std::vector<uint64_t>& words) {
  const size_t start = words.at(list) = words.size();
  words.push_back(0);
  for (const Zone& zone : zones) {
    if (!zone.is_open()) continue;
    if (++words[start] > max_listed_ranges)
      throw Uncheckable(
          fmt::format("a launch can reach more than the limit of {} blocks", max_listed_ranges));
    words.insert(words.end(), {static_cast<uint64_t>(zone.begin), static_cast<uint64_t>(zone.end)});
  }
}

// A program that launches far ahead of the device is held back, unless only it can let the device go on.
void make_room_for_report(const Twin& twin) {
  if (report_size(twin) > max_report_size)
    throw Uncheckable(
        fmt::format("it has {} accesses, and their report would pass the limit of 64M", twin.sites.size()));
  constexpr uint64_t share_of_room = 8;
  wait_for_room([] { return share_of_room * OpenCheck::bytes_held(); });
  if (OpenCheck::bytes_held() > max_unread_reports)
    throw Uncheckable("the reports of the launches that wait before it passed the limit of 1G");
}

}  // namespace

std::unique_ptr<LaunchCheck> LaunchCheck::of(Flight& flight, ShadowDevice& device) {
  return std::make_unique<PlannedCheck>(flight, device);
}

const Parameter& PlannedCheck::parameter(uint32_t index) const {
  return launch_.needed<Defined<Kernel>>(launch_.kernel)->parameters.at(index);
}

std::string PlannedCheck::name_of(uint32_t index) const {
  return parameter(index).name.empty() ? fmt::format("arg{}", index) : parameter(index).name;
}

Offence PlannedCheck::offence_of(Cause cause, uint32_t index) const {
  return {.cause = cause,
          .facts = {.object = {.name = name_of(index), .space = parameter(index).space}},
          .launch = flight_.task,
          .allocation = launch_.needed<Defined<Allocation>>(launch_.arguments[index].allocation)};
}

bool PlannedCheck::may_use(uint32_t index) const {
  std::string problem;
  const auto signature = launch_.on_stream->runtime->signature_of(
      launch_.needed<Defined<Kernel>>(launch_.kernel), *launch_.on_stream->on_device, problem);
  return !signature || signature->parameters.at(index).reads || signature->parameters.at(index).writes;
}

// The driver itself uses a handle. A pointer to freed memory is harmless until the kernel goes through it.
ArgumentFacts PlannedCheck::facts_of_released(uint32_t index, const Ref<Allocation>& allocation,
                                              uint64_t offset) {
  const std::optional<Grave> grave = grave_of(*allocation);
  const Ref<Stack> released_at = grave ? grave->released_at : nullptr;
  const auto begin = -static_cast<int64_t>(offset);
  bounds_.of_arguments[index] = {{begin, begin + static_cast<int64_t>(allocation->size), Zone::State::freed,
                                  allocation, begin, released_at}};
  gone_.push_back(index);
  if (allocation->kind == AllocationKind::shared) return {};
  before_.emplace_back(offence_of(Cause::use_after_free, index)).since = released_at;
  bounds_.excused.push_back(index);
  return {};
}

void PlannedCheck::narrow(uint32_t index, Memory& memory, ArgumentFacts& facts) {
  ArgumentZones found = zones_of(memory, launch_.arguments[index].offset, launch_);
  if (found.is_wholly_mapped && may_use(index))
    after_.emplace_back(offence_of(Cause::mapped_access, index)).since = found.wholly_mapped_at;
  if (found.has_doubtful_mapping) {
    gaps_.push_back(fmt::format(
        "{} was mapped for writing, but whether a launch met that mapping cannot be told", name_of(index)));
  }
  const Zones& zones = found.zones;
  if (zones.size() == 1 && zones.front().is_open() && zones.front().allocation == memory.allocation()) return;
  const auto open = std::ranges::count_if(zones, &Zone::is_open);
  const auto first = std::ranges::find_if(zones, &Zone::is_open);
  if (open == 0) {
    facts.below = facts.above = 0;
  } else if (open == 1 && first->begin <= 0 && first->end >= 0) {
    facts.below = -first->begin;
    facts.above = first->end;
    facts.read_only = facts.read_only || is_read_only_block(*first->allocation);
  } else {
    pooled_.push_back(index);
  }
  bounds_.of_arguments[index] = std::move(found.zones);
}

ArgumentFacts PlannedCheck::facts_of_memory(uint32_t index) {
  const Argument& argument = launch_.arguments[index];
  const std::shared_ptr<Memory> memory = flight_.memory(argument.allocation);
  if (!memory || (memory->life.is_released && memory->allocation()->kind == AllocationKind::shared))
    return facts_of_released(index, launch_.needed<Defined<Allocation>>(argument.allocation),
                             argument.offset);
  const Allocation& allocation = *memory->allocation();
  if (memory->life.is_released) {
    // An earlier launch keeps it alive, this time.
    const std::optional<Grave> grave = grave_of(allocation);
    before_.emplace_back(offence_of(Cause::use_after_free, index)).since =
        grave ? grave->released_at : nullptr;
  }
  ArgumentFacts facts{.below = argument.offset,
                      .above = allocation.size - argument.offset,
                      .alignment = alignment_of(memory->traits.alignment | argument.offset),
                      .read_only = memory->traits.is_read_only,
                      .write_only = memory->traits.is_write_only && (tools_ & memcheck_tool) != 0};
  if (allocation.image) copy_dimensions(allocation.image->extent, facts.extent);
  if (memory->root().life.has_zones) narrow(index, *memory, facts);
  return facts;
}

ArgumentFacts PlannedCheck::facts_of(uint32_t index) {
  const Argument& argument = launch_.arguments[index];
  switch (argument.kind) {
    case ArgumentKind::value: return {.value = argument.bytes};
    case ArgumentKind::memory: return facts_of_memory(index);
    case ArgumentKind::scratch: {
      const Parameter& type = parameter(index);
      const uint64_t element_size = size_of(type.dtype) * std::bit_ceil(type.lanes);
      return {.above = argument.size, .alignment = alignment_of(std::max<uint64_t>(element_size, 1))};
    }
    case ArgumentKind::address:
      if (const auto grave = grave_around(argument.offset))
        return facts_of_released(index, grave->allocation, argument.offset - grave->allocation->address);
      gaps_.push_back(
          fmt::format("{} points into memory whose bounds kautopsy does not know", name_of(index)));
      return {.below = ArgumentFacts::unlimited,
              .above = ArgumentFacts::unlimited,
              .alignment = alignment_of(argument.offset)};
    case ArgumentKind::unset:
      problem_ = fmt::format("{} is memory that was made out of kautopsy's sight", name_of(index));
      return {};
    default: return {};
  }
}

void PlannedCheck::find_aliased_images() {
  const std::vector<Argument>& all = launch_.arguments;
  for (uint32_t read = 0; read < all.size(); ++read) {
    if (facts_.arguments[read].extent[0] == 0 || parameter(read).access != "read_only") continue;
    for (uint32_t written = 0; written < all.size(); ++written) {
      if (all[written].allocation == all[read].allocation && parameter(written).access == "write_only")
        after_.emplace_back(offence_of(Cause::image_aliasing, read)).facts.other_argument = name_of(written);
    }
  }
}

void PlannedCheck::gather_facts() {
  facts_.dimensions = static_cast<uint32_t>(launch_.global_size.size());
  copy_dimensions(launch_.global_size, facts_.global_size);
  copy_dimensions(launch_.global_offset, facts_.global_offset);
  if (!launch_.local_size.empty()) facts_.local_size.fill(1);
  copy_dimensions(launch_.local_size, facts_.local_size);
  facts_.arguments.reserve(launch_.arguments.size());
  for (uint32_t index = 0; index < launch_.arguments.size(); ++index)
    facts_.arguments.push_back(facts_of(index));
  find_aliased_images();
}

std::shared_ptr<BuiltTwin> PlannedCheck::plan(KernelTwins& twins, DriverCompiler& compiler) {
  gather_facts();
  if (!problem_.empty()) throw Uncheckable(problem_);
  // The driver refuses it, or takes it for a marker.
  if (facts_.dimensions == 0 || std::ranges::count(facts_.global_size, 0) > 0) return nullptr;
  require_within_limits(facts_);
  try {
    return plan_with_tools(twins, compiler);
  } catch (const Uncheckable& error) {
    // It has not begun to use the shadows.
    shadows_.reset();
    return retreat(error.what(), twins, compiler);
  }
}

std::shared_ptr<BuiltTwin> PlannedCheck::retreat(const std::string& reason, KernelTwins& twins,
                                                 DriverCompiler& compiler) {
  if (tools_ == memcheck_tool || (tools_ & memcheck_tool) == 0) throw Uncheckable(reason);
  gaps_.push_back("only memcheck ran: " + reason);
  drop_shadows();
  shadows_.reset();
  tools_ = memcheck_tool;
  launch_.checked_by &= memcheck_tool;
  return plan_with_tools(twins, compiler);
}

void PlannedCheck::learn_twin(KernelTwins& twins, DriverCompiler& compiler) {
  TwinVariant variant{launch_.on_stream->device, tools_, pooled_};
  // Libraries often give a CPU such groups, in which most checks of local memory are needless.
  if (tools_ != memcheck_tool && std::ranges::count(facts_.local_size, 1) == std::ssize(facts_.local_size))
    variant.flat_axes = all_axes_flat;
  const auto learn = [&] {
    known_ = twins.find(launch_, variant);
    known_->learn(compiler);
    if (twin().shadows.exist && !twin().obstacle.empty()) throw Uncheckable(twin().obstacle);
  };
  learn();
  if (!twin().shadows.exist) return;
  // Votes are costly, and the groups' shape may make them needless.
  for (uint32_t axis = 1; twin().shadows.votes && axis < facts_.dimensions; ++axis)
    variant.flat_axes |= facts_.local_size.at(axis) == 1 ? 1U << axis : 0;
  if (variant.flat_axes != 0) learn();
  const DeviceLimits limits = device_.limits();
  variant.has_global_arena =
      !fits_local_memory(arena_size_of(twin(), facts_, limits), twin(), facts_, limits);
  if (variant.has_global_arena) learn();
  shadows_ = std::make_unique<ShadowPlan>(flight_, known_, facts_, limits);
}

std::shared_ptr<BuiltTwin> PlannedCheck::plan_with_tools(KernelTwins& twins, DriverCompiler& compiler) {
  learn_twin(twins, compiler);
  const std::shared_ptr<const Sites> sites = known_->sites_left(facts_);
  if (!sites && gone_.empty() && !shadows_) return nullptr;
  const Sites no_sites;
  const std::vector<CellLayout> no_layouts;
  built_ =
      known_->built_for(sites ? *sites : no_sites, shadows_ ? shadows_->layouts() : no_layouts, compiler);
  known_->try_launch(*built_, launch_);
  make_room_for_report(twin());
  if (shadows_) shadows_->acquire(device_, built_->scratch(), gaps_);
  return built_;
}

std::vector<uint64_t> PlannedCheck::ranges() {
  std::vector<uint64_t> words(1 + pooled_.size());
  bounds_.shared = shared_zones();
  add_list(bounds_.shared, 0, words);
  for (size_t list = 0; list < pooled_.size(); ++list)
    add_list(bounds_.of_arguments.at(pooled_[list]), 1 + list, words);
  return words;
}

void PlannedCheck::drop_shadows() {
  if ((launch_.checked_by & initcheck_tool) != 0) define_all(flight_, device_);
  if (shadows_) shadows_->abandon();
}

void PlannedCheck::give_up(std::string reason) {
  drop_shadows();
  problem_ = std::move(reason);
  launch_.checked_by = 0;
  launch_.has_lines = false;
}

void PlannedCheck::begin() {
  launch_.has_lines = problem_.empty();
  launch_.checked_by = problem_.empty() ? tools_ : 0;
  if ((launch_.checked_by & initcheck_tool) == 0 && follows_definedness()) define_all(flight_, device_);
  if ((tools_ & memcheck_tool) == 0) {
    if (!before_.empty()) gaps_.emplace_back("an argument had been released; memcheck describes it");
    before_.clear();
    after_.clear();
  }
  for (const Offence& offence : before_) probe::report_offence(offence);
}

void PlannedCheck::accept(std::unique_ptr<Report> report) {
  if (report) {
    if (shadows_) bounds_.last_writers = shadows_->last_writers();
    flight_.check = std::make_shared<OpenCheck>(flight_, known_, std::move(bounds_), std::move(report),
                                                shadows_ ? shadows_->leave_trails() : std::vector<Trail>(),
                                                shadows_ ? shadows_->bytes_held() : report_bytes());
  }
  for (const Offence& offence : after_) probe::report_offence(offence);
  if (!problem_.empty()) {
    unchecked(launch_.op(), problem_);
    return;
  }
  count_checked_launch(tools_);
  if (known_) known_->tell_gaps();
  for (const std::string& gap : gaps_) unchecked(launch_.op(), gap);
}

}  // namespace kautopsy::probe
