#include "probe/check/twin_report.h"

#include <fmt/core.h>

#include <cstring>

#include "probe/check/detector_report.h"
#include "probe/check/lifetimes.h"
#include "probe/probe.h"

namespace kautopsy::probe {
namespace {

FaultSlot slot_in(std::span<const char> report, size_t index) {
  FaultSlot slot;
  const size_t offset = slot_offset(index / fault_kinds, static_cast<FaultKind>(index % fault_kinds));
  std::memcpy(&slot, report.subspan(offset, sizeof slot).data(), sizeof slot);
  return slot;
}

Cause cause_of(FaultKind kind) {
  if (kind == FaultKind::misaligned) return Cause::misaligned;
  if (kind == FaultKind::write_only_read) return Cause::write_only_read;
  return kind == FaultKind::read_only_write ? Cause::read_only_write : Cause::out_of_bounds;
}

std::string name_of(MemorySpace space) {
  constexpr std::array names{"global", "local", "constant", "private"};
  return names.at(static_cast<size_t>(space));
}

bool is_argument(const TwinObject& source) {
  return source.kind != ObjectKind::variable && source.kind != ObjectKind::value && source.parameter;
}

// A variable is taken to be in the unit that uses it.
SourceLine declaration_of(const TwinObject& variable, const std::vector<SourceLine>& uses) {
  const auto own =
      std::ranges::find_if(uses, [](const SourceLine& line) { return line.file.starts_with('<'); });
  const std::string unit = own != uses.end() ? own->file : "<source>";
  return {.file = !variable.file.empty() ? variable.file : unit, .line = variable.line};
}

class SlotReader {
 public:
  SlotReader(const FaultSlot& slot, size_t index, KnownTwin& known, const TaskRef& launch,
             const LaunchBounds& bounds)
      : slot_(slot),
        kind_(static_cast<FaultKind>(index % fault_kinds)),
        site_(known.twin().sites.at(index / fault_kinds)),
        known_(known),
        launch_(*launch),
        bounds_(bounds),
        offence_{.cause = cause_of(kind_), .launch = launch} {
    const auto dimensions = static_cast<ptrdiff_t>(std::clamp<size_t>(launch->global_size.size(), 1, 3));
    access_ = {.operation = site_.operation,
               .reads = site_.reads,
               .writes = site_.writes,
               .size = slot.size,
               .alignment = site_.alignment,
               .work_item = {slot.work_item.begin(), slot.work_item.begin() + dimensions},
               .group = {slot.group.begin(), slot.group.begin() + dimensions},
               .hits = slot.hits,
               .lines = known.lines_of(site_.places)};
    if (kind_ == FaultKind::misaligned) access_.address = slot.detail[1];
  }

  std::optional<Offence> offence() {
    const std::vector<TwinObject>& objects = known_.twin().objects;
    const bool stands = slot_.object < objects.size() && kind_ != FaultKind::unjudged
                            ? describe(objects[slot_.object])
                            : describe_by_address();
    if (const auto& member = site_.member) describe_member(*member);
    offence_.facts.access = access_;
    return stands ? std::optional(offence_) : std::nullopt;
  }

 private:
  AccessedObject& object() { return offence_.facts.object; }

  bool describe(const TwinObject& source) {
    offence_.facts.access = access_;
    describe_object(source, offence_);
    access_.offset = slot_.offset;
    if (!is_argument(source)) return true;
    const uint32_t index = source.parameter.value_or(0);
    if (std::ranges::count(bounds_.excused, index) > 0) return false;
    if (const auto zones = bounds_.of_arguments.find(index); zones != bounds_.of_arguments.end())
      explain(zones->second, slot_.offset, slot_.size, offence_);
    if (source.kind == ObjectKind::image) {
      access_.coordinates = {slot_.offset, slot_.detail[0], slot_.detail[1]};
      access_.offset.reset();
    }
    return true;
  }

  void describe_member(const TwinObject& member) {
    const auto begin =
        static_cast<int64_t>(static_cast<uint64_t>(access_.offset.value_or(0)) - slot_.detail[1]);
    offence_.cause = Cause::out_of_bounds;
    offence_.facts.member = AccessedObject{.name = member.name,
                                           .space = object().space,
                                           .element_type = member.element_type,
                                           .element_size = member.element_size,
                                           .begin = begin,
                                           .end = begin + static_cast<int64_t>(member.size),
                                           .declaration = declaration_of(member, access_.lines)};
  }

  // The pointer came from memory or from a number.
  bool describe_by_address() {
    access_.address = slot_.offset;
    object() = {.space = "global", .is_null = slot_.object == null_object, .is_known = false};
    if (kind_ == FaultKind::unjudged) return describe_unjudged();
    if (slot_.object != shared_object) return true;
    const auto own = std::ranges::find(bounds_.shared, slot_.detail[0], &Zone::begin);
    if (own != bounds_.shared.end()) describe_zone(*own);
    return true;
  }

  bool describe_unjudged() {
    const auto freed = std::ranges::find_if(bounds_.shared, [&](const Zone& zone) {
      return !zone.is_open() && zone.begin <= slot_.offset && slot_.offset < zone.end;
    });
    if (freed != bounds_.shared.end()) {
      describe_zone(*freed);
    } else if (const auto grave = grave_around(slot_.offset); grave && grave->time < launch_.id) {
      const auto begin = static_cast<int64_t>(grave->allocation->address);
      describe_zone({begin, begin + static_cast<int64_t>(grave->allocation->size), Zone::State::freed,
                     grave->allocation, begin, grave->released_at});
    } else {
      const SourceLine line = access_.lines.empty() ? SourceLine{} : access_.lines.front();
      unchecked(launch_.op(),
                fmt::format("{}:{} went through a pointer into no allocation that kautopsy knows", line.file,
                            line.line));
      return false;
    }
    return true;
  }

  void describe_zone(const Zone& zone) {
    explain({&zone, 1}, slot_.offset, slot_.size, offence_);
    access_.offset = static_cast<int64_t>(static_cast<uint64_t>(slot_.offset) - zone.begin);
    object().begin = 0;
    object().end = zone.end - zone.begin;
    object().is_known = true;
  }

  const FaultSlot& slot_;
  FaultKind kind_;
  const TwinSite& site_;
  KnownTwin& known_;
  const LiveTask& launch_;
  const LaunchBounds& bounds_;
  Offence offence_;
  BadAccess access_;
};

// `a[i] += 1` is two sites, and one place. The write says more.
void merge_offence(Offence& kept, Offence other) {
  const auto writes = [](const Offence& one) { return one.facts.access && one.facts.access->writes; };
  if (writes(other) && !writes(kept)) std::swap(kept.facts, other.facts);
  if (!kept.facts.access || !other.facts.access) return;
  BadAccess& access = *kept.facts.access;
  const BadAccess& lesser = *other.facts.access;
  if (kept.cause != Cause::race)
    access.reads =
        access.reads || (lesser.reads && lesser.offset == access.offset && lesser.size == access.size);
  access.hits += lesser.hits;
}

std::vector<Offence> faults_in(std::span<const char> report, KnownTwin& known, const TaskRef& launch,
                               const LaunchBounds& bounds) {
  std::vector<Offence> offences;
  for (size_t index = 0; index < known.twin().sites.size() * fault_kinds; ++index) {
    // The twin may still be running, and writes the size last.
    if (slot_in(report, index).size == 0) continue;
    std::atomic_signal_fence(std::memory_order_acquire);
    const FaultSlot slot = slot_in(report, index);
    if (auto offence = SlotReader(slot, index, known, launch, bounds).offence())
      offences.push_back(std::move(*offence));
  }
  if ((known.variant().tools & memcheck_tool) != 0) return offences;
  for (const Offence& offence : offences) {
    const std::vector<SourceLine> lines = lines_of(offence.facts);
    const SourceLine line = lines.empty() ? SourceLine{} : lines.front();
    unchecked(launch->op(),
              fmt::format("a bad access at {}:{} was skipped; memcheck describes it", line.file, line.line));
  }
  return {};
}

// Such an error leaves zeros, garbage or infinities behind, with which any arithmetic may go wrong.
bool spoils_values(const Offence& offence) {
  constexpr std::array causes{Cause::out_of_bounds, Cause::race, Cause::uninitialized, Cause::made_nonfinite};
  return std::ranges::count(causes, offence.cause) > 0 && !is_suppressed(offence);
}

}  // namespace

void describe_object(const TwinObject& source, Offence& offence) {
  AccessedObject& object = offence.facts.object;
  object = {source.name, name_of(source.space), source.element_type, source.element_size};
  if (!is_argument(source)) {
    object.end = static_cast<int64_t>(source.size);
    if (source.line != 0) object.declaration = declaration_of(source, lines_of(offence.facts));
    return;
  }
  const Argument& argument = offence.launch->arguments.at(source.parameter.value_or(0));
  offence.allocation = offence.launch->needed<Defined<Allocation>>(argument.allocation);
  if (offence.allocation) {
    object.begin = -static_cast<int64_t>(argument.offset);
    object.end = object.begin + static_cast<int64_t>(offence.allocation->size);
  } else {
    object.end = static_cast<int64_t>(argument.size);
    object.is_null = argument.kind == ArgumentKind::null;
    object.is_known = argument.kind != ArgumentKind::address;
  }
}

bool is_clean(std::span<const char> report) {
  uint64_t first_word = 0;
  std::memcpy(&first_word, report.data(), sizeof first_word);
  return first_word == 0;
}

std::vector<Offence> offences_in(std::span<const char> report, KnownTwin& known, const TaskRef& launch,
                                 const LaunchBounds& bounds) {
  std::vector<Offence> all = faults_in(report, known, launch, bounds);
  std::ranges::move(offences_at_detectors(report, known, launch, bounds), std::back_inserter(all));
  if (std::ranges::any_of(all, spoils_values))
    std::erase_if(all, [](const Offence& one) { return one.cause == Cause::undefined_arithmetic; });
  std::vector<Offence> offences;
  std::map<std::string, size_t> by_place;
  for (Offence& offence : all) {
    const auto [place, is_new] = by_place.emplace(place_of(offence), offences.size());
    if (is_new) {
      offences.push_back(std::move(offence));
    } else {
      merge_offence(offences[place->second], std::move(offence));
    }
  }
  return offences;
}

}  // namespace kautopsy::probe
