#include "probe/check/report_sanity.h"

#include <cstring>

namespace kautopsy::probe {
namespace {

using Contradiction = std::optional<std::string_view>;

constexpr std::string_view foreign_item = "a work-item that the launch does not have";

template <class Slot>
Slot copy_of_slot(std::span<const char> report, size_t offset) {
  Slot slot;
  std::memcpy(&slot, report.subspan(offset, sizeof slot).data(), sizeof slot);
  return slot;
}

uint64_t along_axis(const std::vector<uint64_t>& sizes, size_t axis, uint64_t beyond) {
  return axis < sizes.size() ? sizes[axis] : beyond;
}

// False if more than its size decides what may be touched.
bool lies_in_object(const FaultSlot& slot, const TwinObject& object, const LiveTask& launch,
                    const LaunchBounds& bounds) {
  uint64_t size = object.size;
  auto offset = static_cast<uint64_t>(slot.offset);
  if (object.kind != ObjectKind::variable) {
    if (!object.parameter || bounds.of_arguments.contains(*object.parameter)) return false;
    const Argument& argument = launch.arguments.at(*object.parameter);
    const auto allocation = launch.needed<Defined<Allocation>>(argument.allocation);
    if (argument.kind != ArgumentKind::scratch && (!allocation || allocation->image)) return false;
    size = allocation ? allocation->size : argument.size;
    offset += argument.offset;
  }
  return offset <= size && slot.size <= size - offset;
}

Contradiction contradiction_in(const FaultSlot& slot, bool is_overrun, const Twin& twin,
                               const LiveTask& launch, const LaunchBounds& bounds) {
  for (size_t axis = 0; axis < slot.work_item.size(); ++axis) {
    if (slot.work_item.at(axis) - along_axis(launch.global_offset, axis, 0) >=
        along_axis(launch.global_size, axis, 1))
      return foreign_item;
  }
  if (slot.object >= twin.objects.size()) {
    if (slot.object < shared_object) return "memory that the kernel does not have";
  } else if (is_overrun && lies_in_object(slot, twin.objects[slot.object], launch, bounds)) {
    return "an overrun that stays inside its bounds";
  }
  return std::nullopt;
}

Contradiction contradiction_in(const DetectorSlot& slot, DetectorKind kind, const LiveTask& launch) {
  constexpr uint64_t shape_bits = 20;
  uint64_t members = 1;
  uint64_t items = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    const uint64_t whole = (slot.shape >> (shape_bits * axis)) % (1U << shape_bits);
    if (whole == 0) return "a group without work-items";
    members *= whole;
    items *= (along_axis(launch.global_size, axis, 1) + whole - 1) / whole * whole;
  }
  if (slot.item >= items) return foreign_item;
  if (kind == DetectorKind::divergence) {
    const uint64_t arrived = slot.detail[0];
    const uint64_t expected = slot.detail[1];
    if (arrived == 0 || arrived >= expected || expected > members)
      return "a barrier's attendance that does not add up";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> impossible_claim(std::span<const char> report, const Twin& twin,
                                                 const LiveTask& launch, const LaunchBounds& bounds) {
  for (size_t index = 0; index < twin.sites.size() * fault_kinds; ++index) {
    const size_t site = index / fault_kinds;
    const auto kind = static_cast<FaultKind>(index % fault_kinds);
    const auto slot = copy_of_slot<FaultSlot>(report, slot_offset(site, kind));
    if (slot.size == 0) continue;
    const bool is_overrun = kind == FaultKind::out_of_bounds && !twin.sites[site].member;
    if (const Contradiction claim = contradiction_in(slot, is_overrun, twin, launch, bounds)) return claim;
  }
  for (size_t detector = 0; detector < twin.shadows.detectors.size(); ++detector) {
    const auto slot = copy_of_slot<DetectorSlot>(report, detector_offset(twin, detector));
    if (slot.is_written == 0) continue;
    if (const Contradiction claim = contradiction_in(slot, twin.shadows.detectors[detector].kind, launch))
      return claim;
  }
  return std::nullopt;
}

}  // namespace kautopsy::probe
