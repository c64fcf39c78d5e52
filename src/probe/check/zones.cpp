#include "probe/check/zones.h"

#include <algorithm>

#include "probe/memory/memories.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {

struct MemoryZones {
  struct Mapped {
    int64_t begin;
    int64_t end;
    bool is_somewhere_there;  // rather than all of it
    const void* pointer;
    TaskRef task;
  };

  Blocks blocks;
  std::vector<Mapped> mappings;
};

namespace {

struct ZoneLock : std::mutex {};

std::mutex& zone_mutex() { return PerProcess<ZoneLock>::get(); }

int64_t offset_in_root(const Memory& memory) { return static_cast<int64_t>(memory.offset_in_root()); }

// Needs the lock.
MemoryZones& zones_in(Memory& root) {
  if (!root.zones) root.zones = std::make_shared<MemoryZones>();
  root.life.has_zones = true;
  return *root.zones;
}

Zone whole_zone(const Ref<Allocation>& allocation, int64_t begin) {
  return {begin, begin + static_cast<int64_t>(allocation->size), Zone::State::open, allocation, begin};
}

void shift(Zones& zones, int64_t by) {
  for (Zone& zone : zones) {
    for (int64_t* offset : {&zone.begin, &zone.end, &zone.allocation_begin}) *offset += by;
  }
}

// In bytes from the root. Only a pointer says which block it belongs to: a buffer may use any that it spans.
Zones blocks_for(const Blocks& blocks, const Zone& whole, int64_t pointer) {
  const AllocationKind kind = whole.allocation->kind;
  if (const Zone* own = kind == AllocationKind::shared ? blocks.zones().at(pointer) : nullptr) return {*own};
  Zones zones = kind != AllocationKind::image ? blocks.zones().overlapping(whole.begin, whole.end) : Zones();
  for (Zone& zone : zones) {
    if (zone.begin > whole.begin || zone.end < whole.end || !zone.is_open()) {
      zone.begin = std::max(zone.begin, whole.begin);
      zone.end = std::min(zone.end, whole.end);
    } else {
      zone = whole;
    }
  }
  return zones.empty() ? Zones{whole} : zones;
}

bool meets(const Zone& zone, const MemoryZones::Mapped& mapped) {
  return zone.is_open() && zone.begin < mapped.end && mapped.begin < zone.end;
}

Zones cut_by(const Zones& zones, const MemoryZones::Mapped& mapped) {
  Zones parts;
  for (const Zone& zone : zones) {
    const auto add_part = [&](int64_t begin, int64_t end, Zone::State state, Ref<Stack> since) {
      if (begin < end)
        parts.push_back({begin, end, state, zone.allocation, zone.allocation_begin, std::move(since)});
    };
    if (!meets(zone, mapped)) {
      parts.push_back(zone);
      continue;
    }
    add_part(zone.begin, mapped.begin, zone.state, nullptr);
    add_part(std::max(zone.begin, mapped.begin), std::min(zone.end, mapped.end), Zone::State::mapped,
             mapped.task->needed<Defined<Stack>>(mapped.task->stack));
    add_part(mapped.end, zone.end, zone.state, nullptr);
  }
  return parts;
}

void take_out_mappings(const MemoryZones& known, const LiveTask& launch, bool is_image,
                       ArgumentZones& result) {
  Zones cut = result.zones;
  for (const MemoryZones::Mapped& mapped : known.mappings) {
    if (std::ranges::none_of(cut, [&](const Zone& zone) { return meets(zone, mapped); })) continue;
    // Behind a gate, the launch may yet run before the map, or after an unmap that is still to come.
    if (mapped.is_somewhere_there || launch.open_gate() || mapped.task->open_gate()) {
      result.has_doubtful_mapping = true;
    } else if (!mapped.task->was_cancelled()) {
      cut = cut_by(cut, mapped);
    }
  }
  const auto first_mapped = std::ranges::find(cut, Zone::State::mapped, &Zone::state);
  if (first_mapped == cut.end()) return;
  if (std::ranges::none_of(cut, &Zone::is_open)) {
    result.is_wholly_mapped = true;
    result.wholly_mapped_at = first_mapped->since;
  } else if (is_image) {
    result.has_doubtful_mapping = true;
  } else {
    result.zones = std::move(cut);
  }
}

}  // namespace

void explain(std::span<const Zone> zones, int64_t offset, uint64_t size, Offence& offence) {
  const auto gap_to = [offset](const Zone& zone) {
    return offset < zone.begin
               ? static_cast<uint64_t>(zone.begin) - offset
               : distance_to(static_cast<uint64_t>(offset) - zone.begin, 0, zone.end - zone.begin);
  };
  const auto is_closed_there = [&](const Zone& zone) {
    return !zone.is_open() && offset < zone.end && gap_to(zone) < std::max<uint64_t>(size, 1);
  };
  auto found = std::ranges::find_if(zones, is_closed_there);
  if (found == zones.end()) {
    found = std::ranges::min_element(zones, {}, [&](const Zone& zone) {
      return std::pair(zone.state == Zone::State::freed, gap_to(zone));
    });
  }
  if (found == zones.end()) return;
  if (found->state == Zone::State::freed) offence.cause = Cause::use_after_free;
  if (found->state == Zone::State::mapped && is_closed_there(*found)) offence.cause = Cause::mapped_access;
  if (offence.cause == Cause::use_after_free || offence.cause == Cause::mapped_access)
    offence.since = found->since;
  offence.allocation = found->allocation;
  offence.facts.object.begin = found->allocation_begin;
  offence.facts.object.end = found->allocation_begin + static_cast<int64_t>(found->allocation->size);
}

std::optional<Zone> Blocks::in_the_way(int64_t begin, int64_t end) const {
  const Zones there = zones_.overlapping(begin, end);
  const auto live = std::ranges::find_if(there, &Zone::is_open);
  return live != there.end() ? std::optional(*live) : std::nullopt;
}

void Blocks::add(int64_t begin, const Ref<Allocation>& block) {
  const Zone zone = whole_zone(block, begin);
  zones_.assign(begin, zone.end, zone);
}

void Blocks::remember_freed(const Zone& zone) {
  constexpr size_t most = 4096;
  freed_.emplace_back(zone.begin, zone.allocation->id);
  if (freed_.size() <= most) return;
  const auto [begin, allocation] = freed_.front();
  if (const Zone* oldest = zones_.starting_at(begin);
      oldest != nullptr && oldest->allocation->id == allocation)
    zones_.erase(begin);
  freed_.pop_front();
}

std::optional<Offence> Blocks::free(int64_t begin, Ref<Stack> stack) {
  if (Zone* found = zones_.starting_at(begin); found != nullptr && found->is_open()) {
    found->state = Zone::State::freed;
    found->since = std::move(stack);
    remember_freed(*found);
    return std::nullopt;
  }
  Offence offence{.cause = Cause::invalid_free};
  const Zone* zone = zones_.at(begin);
  if (zone == nullptr || zone->begin != begin) offence.facts.freed_address = begin;
  if (zone != nullptr) {
    offence.allocation = zone->allocation;
    offence.since = zone->since;
    offence.facts.object.begin = zone->begin - begin;
  }
  return offence;
}

void with_blocks(Memory& memory, const std::function<void(Blocks&, int64_t offset)>& action) {
  const std::lock_guard lock(zone_mutex());
  action(zones_in(memory.root()).blocks, offset_in_root(memory));
}

void note_mapping(Memory& memory, uint64_t offset, uint64_t size, const void* pointer, const TaskRef& task) {
  const int64_t begin = offset_in_root(memory) + static_cast<int64_t>(offset);
  const int64_t end = begin + static_cast<int64_t>(size != 0 ? size : memory.allocation()->size);
  const std::lock_guard lock(zone_mutex());
  zones_in(memory.root()).mappings.push_back({begin, end, size == 0, pointer, task});
}

void note_unmapping(Memory& memory, const void* pointer) {
  if (!memory.root().life.has_zones) return;
  const std::lock_guard lock(zone_mutex());
  auto& mappings = zones_in(memory.root()).mappings;
  const auto found = std::ranges::find(mappings, pointer, &MemoryZones::Mapped::pointer);
  if (found != mappings.end()) mappings.erase(found);
}

ArgumentZones zones_of(Memory& memory, uint64_t offset, const LiveTask& launch) {
  const Zone whole = whole_zone(memory.allocation(), offset_in_root(memory));
  const int64_t pointer = whole.begin + static_cast<int64_t>(offset);
  const std::lock_guard lock(zone_mutex());
  const MemoryZones& known = zones_in(memory.root());
  ArgumentZones result{.zones = blocks_for(known.blocks, whole, pointer)};
  take_out_mappings(known, launch, memory.allocation()->image.has_value(), result);
  shift(result.zones, -pointer);
  return result;
}

Zones shared_zones() {
  Zones all;
  for (const auto& memory : memories().all()) {
    const Ref<Allocation>& allocation = memory->allocation();
    if (allocation->kind != AllocationKind::shared || memory->life.is_released) continue;
    const std::lock_guard lock(zone_mutex());
    Zones own = memory->zones ? memory->zones->blocks.zones().overlapping(0, INT64_MAX) : Zones();
    if (own.empty()) own.push_back(whole_zone(allocation, 0));
    shift(own, static_cast<int64_t>(allocation->address));
    all.insert(all.end(), own.begin(), own.end());
  }
  std::ranges::sort(all, {}, &Zone::begin);
  return all;
}

}  // namespace kautopsy::probe
