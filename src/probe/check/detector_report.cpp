#include "probe/check/detector_report.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "numeric/widen.h"
#include "probe/probe.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

struct NonfiniteErrors {
  Mutex mutex;
  Id first_launch = UINT64_MAX;
  std::set<std::string> places;
};

// An infinity that an earlier launch may have made by its own error is not this launch's fault.
Cause nonfinite_cause(const Offence& offence) {
  const auto& arithmetic = offence.facts.arithmetic;
  const bool has_infinity = arithmetic && std::ranges::count(arithmetic->operands, HUGE_VAL) > 0;
  std::string place = place_of(offence);
  auto& errors = PerProcess<NonfiniteErrors>::get();
  const std::lock_guard lock(errors.mutex);
  if (has_infinity && errors.first_launch < offence.launch->id && !errors.places.contains(place))
    return Cause::inherited_nonfinite;
  constexpr size_t most = 1024;
  if (errors.places.size() < most) errors.places.insert(std::move(place));
  if (!is_suppressed(offence)) errors.first_launch = std::min(errors.first_launch, offence.launch->id);
  return Cause::made_nonfinite;
}

double number_of(uint64_t bits, uint64_t size_logarithm) {
  constexpr std::array types{DType::float16, DType::float32, DType::float64};
  double number = 0;
  numeric::widen(types.at(size_logarithm - 1), reinterpret_cast<const char*>(&bits), {&number, 1});
  return number;
}

std::optional<Arithmetic> arithmetic_in(const DetectorSlot& slot) {
  const auto size_of_part = [&](size_t part) { return (slot.detail[0] >> (32 + (2 * part))) & 3; };
  if (size_of_part(0) == 0) return std::nullopt;
  Arithmetic arithmetic{.result = number_of(slot.detail[1], size_of_part(0)),
                        .result_size = 1U << size_of_part(0)};
  for (size_t part = 1; part < 4 && size_of_part(part) != 0; ++part)
    arithmetic.operands.push_back(number_of(slot.detail.at(1 + part), size_of_part(part)));
  return arithmetic;
}

class DetectorReader {
 public:
  DetectorReader(std::span<const char> report, KnownTwin& known, const TaskRef& launch,
                 const LaunchBounds& bounds)
      : report_(report),
        known_(known),
        detectors_(known.twin().shadows.detectors),
        launch_(launch),
        bounds_(bounds) {}

  // The twin may still be running.
  std::optional<DetectorSlot> slot_at(size_t detector) const {
    const char* bytes =
        report_.subspan(detector_offset(known_.twin(), detector), sizeof(DetectorSlot)).data();
    DetectorSlot slot;
    std::memcpy(&slot.is_written, bytes + offsetof(DetectorSlot, is_written), sizeof slot.is_written);
    if (slot.is_written == 0) return std::nullopt;
    std::atomic_signal_fence(std::memory_order_acquire);
    std::memcpy(&slot, bytes, sizeof slot);
    return slot;
  }

  std::optional<Offence> offence_at(size_t detector, const DetectorSlot& slot) {
    switch (detectors_[detector].kind) {
      case DetectorKind::race: return race(Cause::race, detector, slot);
      case DetectorKind::equal_writes: return race(Cause::equal_writes, detector - 1, slot);
      case DetectorKind::handover: return race(Cause::handover, detector - 2, slot);
      case DetectorKind::unnamed_race:
        if (slot_at(detector - 3)) break;
        return race(Cause::race, detector - 3, slot);
      case DetectorKind::undefined_branch: return undefined(Circumstance::branch, detector, slot);
      case DetectorKind::undefined_address: return undefined(Circumstance::address, detector, slot);
      case DetectorKind::undefined_result: return undefined(Circumstance::result, detector, slot);
      case DetectorKind::divergence: return divergence(detector, slot);
      case DetectorKind::nonfinite_stored: return nonfinite(detector, slot);
      case DetectorKind::nonfinite_made:
      case DetectorKind::undefined_operation: break;
      case DetectorKind::arithmetic_branch: return arithmetic(Circumstance::branch, detector, slot);
      case DetectorKind::arithmetic_address: return arithmetic(Circumstance::address, detector, slot);
      case DetectorKind::arithmetic_result: return arithmetic(Circumstance::result, detector, slot);
      case DetectorKind::unawaited_copy: return unawaited_copy(detector, slot);
      case DetectorKind::unequal_arguments: return unequal_arguments(detector, slot);
      case DetectorKind::clock_limit:
        unchecked(launch_->op(),
                  "a group passed more barriers than racecheck counts; races after those are missed");
    }
    return std::nullopt;
  }

 private:
  BadAccess access_of(const TwinSite& site) const {
    return {.operation = site.operation,
            .reads = site.reads,
            .writes = site.writes,
            .size = site.size,
            .lines = known_.lines_of(site.places)};
  }

  // It has its line only if the kernel touches the object in that way at one place.
  BadAccess unnamed_access(uint64_t object, Touch touch) const {
    const std::vector<ObjectUse>& uses = known_.twin().shadows.uses;
    const auto index = static_cast<size_t>(touch);
    if (object < uses.size() && index < uses[object].by_touch.size() &&
        !uses[object].by_touch[index].places.empty())
      return access_of(uses[object].by_touch[index]);
    return {.operation = touch == Touch::atomic ? "atomic" : "load",
            .reads = true,
            .writes = touch == Touch::atomic};
  }

  BadAccess access_at(uint64_t detector, uint64_t item, uint64_t shape) const {
    BadAccess access = access_of(detectors_.at(std::min<uint64_t>(detector, detectors_.size() - 1)).site);
    constexpr uint64_t bits = 20;
    const auto whole = [&](size_t axis) {
      return std::max<uint64_t>((shape >> (bits * axis)) % (1 << bits), 1);
    };
    uint64_t group = item / (whole(0) * whole(1) * whole(2));
    for (size_t axis = 0; axis < std::min<size_t>(launch_->global_size.size(), 3); ++axis) {
      const uint64_t groups = (launch_->global_size[axis] + whole(axis) - 1) / whole(axis);
      const uint64_t first = axis < launch_->global_offset.size() ? launch_->global_offset[axis] : 0;
      access.group.push_back(group % groups);
      access.work_item.push_back(first + (access.group.back() * whole(axis)) + (item % whole(axis)));
      group /= groups;
      item /= whole(axis);
    }
    return access;
  }

  Offence offence_of(Cause cause, size_t detector, const DetectorSlot& slot) const {
    Offence offence{.cause = cause, .launch = launch_};
    offence.facts.access.emplace(access_at(detector, slot.item, slot.shape)).hits = slot.hits;
    return offence;
  }

  Offence race(Cause cause, size_t detector, const DetectorSlot& slot) const {
    const auto [object, offset, size, other_detector, other_item] = slot.detail;
    Offence offence{.cause = cause, .launch = launch_};
    BadAccess& own = offence.facts.access.emplace(access_at(detector, slot.item, slot.shape));
    const bool is_named = other_item < unnamed_rival;
    BadAccess& other = offence.facts.other.emplace(
        is_named ? access_at(other_detector, other_item, slot.shape)
                 : unnamed_access(object, static_cast<Touch>((other_item >> 1) & 3)));
    own.hits = slot.hits;
    own.offset = static_cast<int64_t>(offset);
    own.size = size;
    if (object < known_.twin().objects.size()) describe_object(known_.twin().objects[object], offence);
    const bool is_foreign = is_named ? own.group != other.group : (other_item & 1) != 0;
    offence.facts.circumstance = is_foreign ? Circumstance::other_group : Circumstance::same_group;
    if (own.group == other.group && other_item == slot.item && other.operation.starts_with("async_"))
      offence.facts.circumstance = Circumstance::pending_copy;
    // All of a group makes such a copy.
    for (BadAccess* side : {&own, &other}) {
      if (side->operation.starts_with("async_")) side->work_item.clear();
    }
    return offence;
  }

  Offence undefined(Circumstance use, size_t detector, const DetectorSlot& slot) const {
    Offence offence = offence_of(Cause::uninitialized, detector, slot);
    offence.facts.circumstance = use;
    uint64_t mark = 0;
    for (uint64_t marks = slot.detail[0]; marks != 0; marks >>= 8) mark = std::max(mark, marks & 0xff);
    const std::vector<UndefinedSource>& sources = known_.twin().shadows.undefined_sources;
    if (undefined_source(mark) >= sources.size()) return offence;
    const UndefinedSource& source = sources[undefined_source(mark)];
    describe_object(source.object, offence);
    if (!source.read_at.empty())
      offence.facts.other = BadAccess{.reads = true, .lines = known_.lines_of(source.read_at)};
    const auto writer = bounds_.last_writers.find(source.object.parameter.value_or(UINT32_MAX));
    if (writer != bounds_.last_writers.end()) offence.other_task = writer->second;
    return offence;
  }

  std::optional<Offence> arithmetic(Circumstance use, size_t detector, const DetectorSlot& slot) const {
    const uint64_t operation = slot.detail[0];
    if (operation >= detectors_.size() || detectors_[operation].kind != DetectorKind::undefined_operation)
      return std::nullopt;
    Offence offence = offence_of(Cause::undefined_arithmetic, operation, slot);
    offence.facts.circumstance = use;
    offence.facts.other = access_at(detector, slot.item, slot.shape);
    return offence;
  }

  // All of a group makes such a copy, so no work-item is named.
  Offence unawaited_copy(size_t detector, const DetectorSlot& slot) const {
    Offence offence{
        .cause = Cause::race, .facts = {.circumstance = Circumstance::unawaited_copy}, .launch = launch_};
    offence.facts.access.emplace(access_at(detector, slot.item, slot.shape)).work_item.clear();
    return offence;
  }

  // Work-items that are not at the same call have nothing to compare.
  std::optional<Offence> unequal_arguments(size_t detector, const DetectorSlot& slot) const {
    for (size_t other = 0; other < detectors_.size(); ++other) {
      if (detectors_[other].kind == DetectorKind::divergence && slot_at(other)) return std::nullopt;
    }
    constexpr std::array names{"destination", "source", "number of elements", "stride"};
    Offence offence = offence_of(Cause::barrier_divergence, detector, slot);
    offence.facts.circumstance = Circumstance::unequal_arguments;
    offence.facts.other_argument =
        names.at(std::min<size_t>(std::countr_zero(slot.detail[0]), names.size() - 1));
    return offence;
  }

  Offence divergence(size_t detector, const DetectorSlot& slot) const {
    Offence offence = offence_of(Cause::barrier_divergence, detector, slot);
    offence.facts.attendance = Attendance{slot.detail[0], slot.detail[1]};
    const bool has_ended = slot.detail[2] == 0;
    BadAccess& absentee = offence.facts.other.emplace(
        access_at(has_ended ? detector : slot.detail[2] - 1, slot.detail[3], slot.shape));
    if (has_ended) absentee = {.work_item = absentee.work_item, .group = absentee.group};
    return offence;
  }

  std::optional<Offence> nonfinite(size_t detector, const DetectorSlot& stored) const {
    const size_t maker = stored.detail[0] & UINT32_MAX;
    if (maker >= detectors_.size() || detectors_[maker].kind != DetectorKind::nonfinite_made)
      return std::nullopt;
    // The work-item remembers only the last that it made, and the maker's slot the first of all.
    DetectorSlot made = arithmetic_in(stored) ? stored : slot_at(maker).value_or(stored);
    made.hits = stored.hits;
    Offence offence = offence_of(Cause::made_nonfinite, maker, made);
    offence.facts.arithmetic = arithmetic_in(made);
    offence.facts.other = access_at(detector, stored.item, stored.shape);
    offence.cause = nonfinite_cause(offence);
    return offence;
  }

  std::span<const char> report_;
  KnownTwin& known_;
  const std::vector<Detector>& detectors_;
  const TaskRef& launch_;
  const LaunchBounds& bounds_;
};

}  // namespace

std::vector<Offence> offences_at_detectors(std::span<const char> report, KnownTwin& known,
                                           const TaskRef& launch, const LaunchBounds& bounds) {
  DetectorReader reader(report, known, launch, bounds);
  std::vector<Offence> offences;
  for (size_t detector = 0; detector < known.twin().shadows.detectors.size(); ++detector) {
    const std::optional<DetectorSlot> slot = reader.slot_at(detector);
    if (auto offence = slot ? reader.offence_at(detector, *slot) : std::nullopt)
      offences.push_back(std::move(*offence));
  }
  // Causes come before their effects: a missing barrier makes races, those make garbage, and that makes NaNs.
  std::ranges::stable_sort(offences, {}, [](const Offence& offence) {
    constexpr std::array order{Cause::barrier_divergence, Cause::race, Cause::uninitialized};
    return std::ranges::find(order, offence.cause) - order.begin();
  });
  return offences;
}

}  // namespace kautopsy::probe
