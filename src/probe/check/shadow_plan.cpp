#include "probe/check/shadow_plan.h"

#include <fmt/core.h>

#include <bit>

#include "probe/check/definedness.h"
#include "probe/record/order.h"

namespace kautopsy::probe {
namespace {

// With initcheck's one, that makes eight.
constexpr uint64_t most_cell_bytes_per_byte = 7;
constexpr uint64_t cell_bytes_for_any_launch = 64 * mebibyte;
constexpr uint64_t most_footprint_bytes = 64 * mebibyte;
// Programs often make their second stream after their first launches.
constexpr uint64_t launches_with_footprints = 32;
constexpr uint64_t most_items_of_those = uint64_t{1} << 20;
// Drivers pad each object in local memory.
constexpr uint64_t local_padding = 128;

uint64_t divide_up(uint64_t number, uint64_t divisor) { return (number + divisor - 1) / divisor; }

uint64_t product_of(const std::array<uint64_t, 3>& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

uint64_t size_in_launch(const TwinObject& object, const LaunchFacts& facts) {
  return object.parameter ? facts.arguments.at(*object.parameter).above : object.size;
}

bool wants_footprints(const LaunchFacts& facts) {
  static std::atomic<uint64_t> launches;
  return (launches++ < launches_with_footprints && product_of(facts.global_size) <= most_items_of_those) ||
         tasks_may_overlap();
}

}  // namespace

uint64_t arena_size_of(const Twin& twin, const LaunchFacts& facts, const DeviceLimits& limits) {
  uint64_t size = 0;
  for (size_t object = 0; object < twin.shadows.uses.size(); ++object)
    size += arena_room(twin.shadows.uses[object], size_in_launch(twin.objects.at(object), facts));
  const uint64_t group = product_of(facts.local_size);
  if (twin.shadows.votes)
    size += ballot_room(group != 0 ? group : std::min(limits.largest_group, product_of(facts.global_size)));
  return std::max<uint64_t>(divide_up(size, largest_grain), 1) * largest_grain;
}

bool fits_local_memory(uint64_t arena_size, const Twin& twin, const LaunchFacts& facts,
                       const DeviceLimits& limits) {
  uint64_t size = arena_size + local_padding;
  for (const TwinObject& object : twin.objects) {
    if (object.space == MemorySpace::local) size += size_in_launch(object, facts) + local_padding;
  }
  return size <= limits.local_memory;
}

uint64_t ShadowPlan::Family::bytes_per_grain() const {
  return std::popcount(layout.cells) * sizeof(uint64_t);
}

ShadowPlan::ShadowPlan(const Flight& flight, std::shared_ptr<KnownTwin> known, const LaunchFacts& facts,
                       DeviceLimits limits)
    : flight_(flight),
      known_(std::move(known)),
      twin_(known_->twin()),
      facts_(facts),
      limits_(limits),
      buffers_(twin_.bounded.size()),
      arena_size_(arena_size_of(twin_, facts, limits)),
      report_size_(kautopsy::report_size(twin_)) {
  gather_families();
  for (Family& family : families_) lay_out(family);
}

ShadowPlan::~ShadowPlan() {
  if (pools_ == nullptr) return;
  pools_->cells.give_back(std::move(cells_), flight_.task);
  pools_->arenas.give_back(std::move(arena_), flight_.task);
}

void ShadowPlan::gather_families() {
  for (uint32_t object = 0; object < twin_.bounded.size(); ++object) {
    const ObjectUse& own = twin_.shadows.uses.at(object);
    // The same as with a buffer, so that a null argument needs no build of its own.
    layouts_.push_back({own.grain, cells_for(own.touches)});
    const Argument& argument = flight_.task->arguments.at(twin_.bounded[object]);
    const ArgumentFacts& facts = facts_.arguments.at(twin_.bounded[object]);
    const auto memory = argument.kind == ArgumentKind::memory ? flight_.memory(argument.allocation) : nullptr;
    if (!memory || facts.below + facts.above == 0) continue;
    const auto at = static_cast<int64_t>(memory->offset_in_root() + argument.offset);
    const auto family = std::ranges::find(families_, &memory->root(),
                                          [](const Family& one) { return &one.pointers[0].memory->root(); });
    (family != families_.end() ? *family : families_.emplace_back())
        .pointers.push_back({object, memory.get(), at, at - static_cast<int64_t>(facts.below),
                             at + static_cast<int64_t>(facts.above)});
  }
}

void ShadowPlan::lay_out(Family& family) {
  const int64_t anchor = family.pointers.front().at;
  uint64_t divided = largest_grain;
  Touches touches = 0;
  int64_t begin = anchor;
  int64_t end = anchor;
  for (const Pointer& pointer : family.pointers) {
    divided |= use(pointer).grain | facts_.arguments[twin_.bounded[pointer.object]].alignment |
               static_cast<uint64_t>(pointer.at - anchor);
    touches |= use(pointer).touches;
    begin = std::min(begin, pointer.begin);
    end = std::max(end, pointer.end);
  }
  const uint64_t grain = uint64_t{1} << std::countr_zero(divided);
  family.layout = {grain, cells_for(touches)};
  family.begin = anchor - static_cast<int64_t>(divide_up(anchor - begin, grain) * grain);
  family.grains = divide_up(end - family.begin, grain);
  for (const Pointer& pointer : family.pointers) layouts_[pointer.object] = family.layout;
}

void ShadowPlan::acquire(ShadowDevice& device, ScratchPools& pools, std::vector<std::string>& gaps) {
  pools_ = &pools;
  if (known_->variant().has_global_arena) acquire_arena(device);
  if ((known_->variant().tools & racecheck_tool) != 0) {
    if (product_of(facts_.global_size) > most_raced_items)
      throw Uncheckable("a launch has more than the limit of 2^31 work-items");
    acquire_cells(device, gaps);
    plan_trails();
  }
  if ((known_->variant().tools & initcheck_tool) != 0) acquire_marks(device, gaps);
}

void ShadowPlan::acquire_arena(ShadowDevice& device) {
  uint64_t groups = 1;
  for (size_t axis = 0; axis < facts_.global_size.size(); ++axis)
    groups *= divide_up(facts_.global_size.at(axis), std::max<uint64_t>(facts_.local_size.at(axis), 1));
  if (groups <= limits_.largest_buffer / arena_size_)
    arena_ = pools_->arenas.take(groups * arena_size_, *flight_.task, device);
  if (!arena_.buffer) throw Uncheckable("the shadows of its local memory do not fit the device");
}

void ShadowPlan::acquire_cells(ShadowDevice& device, std::vector<std::string>& gaps) {
  uint64_t bytes = 0;
  for (const Family& family : families_) bytes += family.grains * family.layout.grain;
  const uint64_t budget =
      std::min(limits_.largest_buffer, std::max(most_cell_bytes_per_byte * bytes, cell_bytes_for_any_launch));
  // The small ones first, so that one huge buffer leaves only itself unchecked.
  std::ranges::stable_sort(families_, {},
                           [](const Family& one) { return one.grains * one.bytes_per_grain(); });
  uint64_t size = twin_.shadows.variable_cells;
  for (const Family& family : families_) {
    if (family.layout.cells == 0) continue;
    const uint64_t grains =
        std::min(family.grains, (budget - std::min(size, budget)) / family.bytes_per_grain());
    for (const Pointer& pointer : family.pointers) {
      BufferShadows& own = buffers_[pointer.object];
      own.cells_at = size + ((pointer.at - family.begin) / family.layout.grain * family.bytes_per_grain());
      own.cells_reach = family.begin + static_cast<int64_t>(grains * family.layout.grain) - pointer.at;
    }
    size += grains * family.bytes_per_grain();
  }
  if (size != 0) cells_ = pools_->cells.take(size, *flight_.task, device);
  if (cells_.buffer && cells_.generation % last_generation == 0) {
    cells_.generation = 0;
    if (!device.zero(*cells_.buffer, {.width = cells_.size})) cells_.buffer.reset();
  }
  if (!cells_.buffer && twin_.shadows.variable_cells != 0)
    throw Uncheckable("the shadows of its program-scope variables do not fit the device");
  ++cells_.generation;
  for (const Family& family : families_) {
    for (const Pointer& pointer : family.pointers) {
      int64_t& reach = buffers_[pointer.object].cells_reach;
      if (!cells_.buffer) reach = INT64_MIN;
      if (family.layout.cells == 0 || use(pointer).touches == 0 || reach >= pointer.end - pointer.at)
        continue;
      gaps.push_back(fmt::format("races in {}{} are not sought, since its shadow does not fit",
                                 name_of(pointer), reach > 0 ? fmt::format(" from byte {} on", reach) : ""));
    }
  }
}

void ShadowPlan::acquire_marks(ShadowDevice& device, std::vector<std::string>& gaps) {
  bool has_source = std::ranges::any_of(twin_.shadows.undefined_sources, [](const UndefinedSource& source) {
    return source.object.kind != ObjectKind::buffer || source.object.space == MemorySpace::local;
  });
  for (const Family& family : families_) {
    for (const Pointer& pointer : family.pointers) {
      if (use(pointer).is_out_of_sight) define_all(flight_.task, *pointer.memory, device);
      has_source = has_source || may_be_undefined(*pointer.memory);
    }
  }
  for (const Family& family : families_) {
    const auto any = [&](const auto& test) {
      return std::ranges::any_of(family.pointers, [&](const Pointer& pointer) { return test(use(pointer)); });
    };
    const bool spreads = has_source && any([](const ObjectUse& one) { return one.may_get_undefined; });
    const bool writes = any([](const ObjectUse& one) { return one.is_written; });
    const Pointer& first = family.pointers.front();
    const UndefinedBytes bytes =
        undefined_bytes_of(family.pointers.size() == 1 ? *first.memory : first.memory->root(),
                           writes ? flight_.task : nullptr, spreads, device);
    if (bytes.lacks_room)
      gaps.push_back(fmt::format("{} counts as defined, since its shadow does not fit", name_of(first)));
    if (!bytes.marks) continue;
    for (const Pointer& pointer : family.pointers) {
      buffers_[pointer.object].undefined = bytes.marks;
      buffers_[pointer.object].undefined_at = pointer.at;
      last_writers_[twin_.bounded[pointer.object]] = bytes.last_writer;
      note_typed_use(*pointer.memory, {flight_.task, twin_.bounded[pointer.object], pointer.at});
    }
  }
}

void ShadowPlan::plan_trails() {
  // It may order itself with anything, through the host.
  if (flight_.may_talk_to_host) return;
  const bool has_footprints = wants_footprints(facts_);
  const uint64_t limit = report_size_ + most_footprint_bytes;
  for (const Family& family : families_) {
    const uint64_t grain = family.layout.grain;
    for (const Pointer& pointer : family.pointers) {
      if (use(pointer).touches == 0) continue;
      Trail trail{std::make_shared<Visit>(Visit{flight_.task, use(pointer).touches, pointer.begin,
                                                pointer.end, std::nullopt, known_,
                                                twin_.bounded[pointer.object], pointer.object, pointer.at})};
      const uint64_t below = divide_up(pointer.at - pointer.begin, grain);
      const uint64_t grains = below + divide_up(pointer.end - pointer.at, grain);
      const uint64_t size = divide_up(grains, Footprint::grains_per_block) * Footprint::block_size;
      if (has_footprints && report_size_ + size <= limit) {
        const uint64_t first_block = divide_up(report_size_, Footprint::block_size);
        trail = {trail.visit, first_block * Footprint::block_size, size,
                 pointer.at - static_cast<int64_t>(below * grain), grain};
        buffers_[pointer.object].footprint_at = (first_block * Footprint::grains_per_block) + below;
        report_size_ = trail.offset + size;
      }
      trails_.emplace_back(&pointer.memory->root(), std::move(trail));
    }
  }
}

uint64_t ShadowPlan::bytes_held() const {
  const uint64_t scratch = flight_.task->on_stream->in_order ? 0 : cells_.size + arena_.size;
  return report_size_ + scratch;
}

std::vector<Trail> ShadowPlan::leave_trails() {
  std::vector<Trail> trails;
  for (auto& [root, trail] : trails_) {
    add_visit(*root, trail.visit);
    trails.push_back(std::move(trail));
  }
  if ((known_->variant().tools & racecheck_tool) == 0) return trails;
  const LiveTask& launch = *flight_.task;
  for (uint32_t index = 0; index < launch.arguments.size(); ++index) {
    const auto image =
        facts_.arguments[index].extent[0] != 0 ? flight_.memory(launch.arguments[index].allocation) : nullptr;
    if (!image) continue;
    const bool writes =
        std::ranges::count(twin_.images, index) > 0 &&
        launch.needed<Defined<Kernel>>(launch.kernel)->parameters.at(index).access != "read_only";
    const Touch touch = writes ? Touch::write : Touch::read;
    const auto begin = static_cast<int64_t>(image->offset_in_root());
    Visit visit{flight_.task, bit_of(touch), begin, begin + static_cast<int64_t>(image->allocation()->size)};
    visit.parameter = index;
    add_visit(image->root(), trails.emplace_back(Trail{std::make_shared<Visit>(std::move(visit))}).visit);
  }
  return trails;
}

}  // namespace kautopsy::probe
