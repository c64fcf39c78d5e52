#include "simulator/run/bounds.h"

#include <algorithm>

namespace kautopsy::simulator {

uint64_t Bounds::address_of(uint64_t pointer) const {
  const std::vector<View>& views = frame_->attempt().views;
  const uint64_t object = (pointer >> origin_shift) - 1;
  return object < views.size() ? views[object].address() + (pointer - pointer_to_object(object)) : pointer;
}

uint64_t Bounds::pointer_at(uint64_t address) const {
  const std::vector<View>& views = frame_->attempt().views;
  // Nothing tells which tensor was meant, so the objects that are whole storages come last, and win.
  const auto offset_in = [&](size_t object) {
    return static_cast<int64_t>(address - views[object].address());
  };
  const auto has_it = [&](size_t object) {
    return object < views.size() && views[object].storage_has(offset_in(object), 1);
  };
  if (!has_it(last_found_)) {
    for (last_found_ = views.size() - 1; last_found_ < views.size() && !has_it(last_found_);) --last_found_;
  }
  if (has_it(last_found_)) return pointer_to_object(last_found_) + offset_in(last_found_);
  // Its upper bits must not pass for an origin.
  return (address >> origin_shift) - 1 < views.size() ? address | (UINT64_MAX << origin_shift) : address;
}

uint32_t Bounds::object_of(const MemoryAccess& access, uint64_t pointer) const {
  const std::vector<uint64_t>& arguments = frame_->launch().arguments;
  if (access.parameters.size() == 1 && !access.may_go_anywhere)
    return static_cast<uint32_t>(arguments[access.parameters[0]]);
  const uint64_t object = (pointer >> origin_shift) - 1;
  // A wild offset can spoil the upper bits.
  const auto is_its_own = [&](uint32_t parameter) { return arguments[parameter] == object; };
  const bool is_possible = access.may_go_anywhere ? object < frame_->attempt().views.size()
                                                  : std::ranges::any_of(access.parameters, is_its_own);
  return is_possible ? static_cast<uint32_t>(object) : no_object;
}

bool Bounds::is_inside_view(const Part& part) const {
  const View& view = frame_->attempt().views[part.object];
  const uint64_t first = pointer_to_object(part.object);
  if (view.end() < part.width || view.address() % part.width != 0 ||
      !are_within(part.pointers, part.mask, part.count, first, view.end() - part.width, part.width))
    return false;
  bool is_inside = true;
  if (!view.is_dense()) {
    part.for_each_run([&](size_t lane, size_t length) {
      is_inside = is_inside && view.has(static_cast<int64_t>(part.pointers[lane] - first),
                                        static_cast<int64_t>(length * part.width));
    });
  }
  return is_inside;
}

std::span<const Part> Bounds::resolve(const Instruction& access, const uint8_t* mask) {
  const MemoryAccess& facts = frame_->kernel().accesses[access.detail];
  const Register pointers = access.operands[pointer_operand];
  Part whole{0, frame_->data<uint64_t>(pointers), mask, frame_->facts(pointers).count, facts.width};
  parts_.clear();
  skipped_.clear();
  const size_t first = mask != nullptr ? std::find(mask, mask + whole.count, 1) - mask : 0;
  if (first == whole.count) return parts_;
  whole.object = object_of(facts, whole.pointers[first]);
  if (whole.object != no_object && is_inside_view(whole)) {
    whole.base = frame_->attempt().views[whole.object].address() - pointer_to_object(whole.object);
    parts_.push_back(whole);
    return parts_;
  }
  sort_lanes(access, mask);
  for (const auto& [object, lanes] : masks_)
    parts_.push_back({object, addresses_.data(), lanes.data(), whole.count, whole.width});
  return parts_;
}

void Bounds::sort_lanes(const Instruction& access, const uint8_t* mask) {
  const MemoryAccess& facts = frame_->kernel().accesses[access.detail];
  const Register pointers = access.operands[pointer_operand];
  const uint32_t count = frame_->facts(pointers).count;
  masks_.clear();
  addresses_.resize(count);
  Note pending{.hits = 0};
  const auto flush = [&] {
    if (pending.hits != 0) frame_->worker().notes.add(pending);
  };
  for (uint32_t lane = 0; lane < count; ++lane) {
    if (mask != nullptr && mask[lane] == 0) continue;
    uint64_t pointer = frame_->data<uint64_t>(pointers)[lane];
    if (facts.may_go_anywhere && pointer >> origin_shift == 0) pointer = pointer_at(pointer);
    const uint32_t object = object_of(facts, pointer);
    const auto offset =
        static_cast<int64_t>(object != no_object ? pointer - pointer_to_object(object) : pointer);
    const View* view = object != no_object ? &frame_->attempt().views[object] : nullptr;
    Cause cause = Cause::out_of_bounds;
    if (view != nullptr && view->storage_has(offset, facts.width)) {
      addresses_[lane] = view->address() + offset;
      cause = view->has(offset, facts.width) ? Cause::unknown : Cause::outside_view;
      if (addresses_[lane] % facts.width != 0) cause = Cause::misaligned;
    }
    if (cause == Cause::unknown || cause == Cause::outside_view) {
      masks_.try_emplace(object, count).first->second[lane] = 1;
    } else {
      skipped_.push_back(lane);
    }
    if (cause == Cause::unknown || marks_->at(pointers, lane).is_garbage() ||
        marks_->at(access.operands[mask_operand], lane).is_garbage())
      continue;
    if (cause != pending.cause || object != pending.object) {
      flush();
      pending = {
          .cause = cause, .spot = frame_->spot(access, lane), .object = object, .offset = offset, .hits = 0};
    }
    ++pending.hits;
  }
  flush();
}

}  // namespace kautopsy::simulator
