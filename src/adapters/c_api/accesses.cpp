#include "c_api/accesses.h"

#include <cstring>

#include "c_api/allocations.h"
#include "c_api/arguments.h"
#include "probe/probe.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_accesses_at_once = size_t{1} << 28;
constexpr uint32_t any_direction = KAUTOPSY_ACCESS_READ | KAUTOPSY_ACCESS_WRITE;

kautopsy_access access_at(const kautopsy_accesses& batch, size_t index) {
  kautopsy_access access{};
  std::memcpy(&access, reinterpret_cast<const char*>(batch.accesses) + (index * batch.access_size),
              std::min<size_t>(batch.access_size, sizeof access));
  return access;
}

bool zone_holds(const Zone& zone, uint64_t address, uint64_t size) {
  const uint64_t room = static_cast<uint64_t>(zone.end) - zone.begin;
  return size <= room && address - zone.begin <= room - size;
}

// Spares most accesses the lock on all blocks.
class NearBlocks {
 public:
  NearBlocks(uint32_t device, Id time) : device_(device), time_(time) {}

  const Zones& at(uint64_t address) {
    for (const Zones& known : recent_) {
      if (known.size() == 1 && zone_holds(known.front(), address, 1)) return known;
    }
    return recent_.at(next_++ % recent_.size()) =
               device_blocks_near(device_, static_cast<int64_t>(address), time_);
  }

 private:
  uint32_t device_;
  Id time_;
  std::array<Zones, 8> recent_;
  size_t next_ = 0;
};

// A pointer may have been just past the end of its allocation.
const Zones& zones_for(const kautopsy_access& access, NearBlocks& blocks) {
  if (access.origin == 0) return blocks.at(access.address);
  return access.address < access.origin &&
                 std::ranges::none_of(
                     blocks.at(access.origin),
                     [&](const Zone& zone) { return zone_holds(zone, access.origin, 1); })
             ? blocks.at(access.origin - 1)
             : blocks.at(access.origin);
}

Cause judge_access(const kautopsy_access& access, const Zones& zones) {
  if (access.size == 0) return Cause::unknown;
  if (zones.size() != 1 || !zones.front().is_open() ||
      !zone_holds(zones.front(), access.address, access.size))
    return Cause::out_of_bounds;
  if ((access.direction & KAUTOPSY_ACCESS_WRITE) != 0 && is_read_only_block(*zones.front().allocation))
    return Cause::read_only_write;
  return access.alignment > 1 && access.address % access.alignment != 0 ? Cause::misaligned : Cause::unknown;
}

// The tensor that the access started from, or else the only one in its block.
const Tensor* tensor_behind(const kautopsy_access& access, const AccessedObject& block,
                            const Operator& task) {
  const Tensor* found = nullptr;
  size_t count = 0;
  for (const Tensor& tensor : task.tensors) {
    if (access.origin != 0 && tensor.address == access.origin) return &tensor;
    if (!zone_holds({block.begin, block.end}, tensor.address, 1)) continue;
    found = &tensor;
    ++count;
  }
  return count == 1 ? found : nullptr;
}

}  // namespace

AccessJudge::AccessJudge(TaskRef launch, Ref<Operator> description)
    : launch_(std::move(launch)), description_(std::move(description)) {
  count_checked_launch(memcheck_tool);
  count_open_checks(1);
}

void AccessJudge::close() {
  if (is_open_.exchange(false)) count_open_checks(-1);
}

Offence AccessJudge::offence_of(const kautopsy_access& access, Cause cause, const Zones& zones) const {
  Offence offence{.cause = cause, .launch = launch_};
  BadAccess& bad =
      offence.facts.access.emplace(BadAccess{.reads = (access.direction & KAUTOPSY_ACCESS_READ) != 0,
                                             .writes = (access.direction & KAUTOPSY_ACCESS_WRITE) != 0,
                                             .size = access.size,
                                             .alignment = access.alignment,
                                             .address = access.address,
                                             .group = {access.block},
                                             .code_offset = access.code_offset});
  // A freed neighbour says nothing of an access that has not touched it.
  Zones relevant = zones;
  std::erase_if(relevant, [&](const Zone& zone) {
    return !zone.is_open() && !zone_holds(zone, access.origin != 0 ? access.origin : access.address, 1);
  });
  explain(relevant, static_cast<int64_t>(access.address), access.size, offence);
  AccessedObject& object = offence.facts.object;
  object.space = "global";
  object.is_known = offence.allocation != nullptr;
  if (!object.is_known) return offence;
  uint64_t pointer = object.begin;
  if (const Tensor* tensor = tensor_behind(access, object, *description_)) {
    pointer = tensor->address;
    object.name = tensor->name;
    object.element_type = name_of(tensor->dtype);
    object.element_size = size_of(tensor->dtype);
  }
  bad.offset = static_cast<int64_t>(access.address - pointer);
  object.begin = static_cast<int64_t>(object.begin - pointer);
  object.end = static_cast<int64_t>(object.end - pointer);
  return offence;
}

void AccessJudge::add(const kautopsy_accesses* given) {
  const auto batch = own_copy(given, sizeof(kautopsy_accesses), "kautopsy_accesses");
  require(batch.count == 0 ||
              (batch.accesses != nullptr && batch.access_size >= offsetof(kautopsy_access, origin)),
          "the accesses are NULL, or access_size is too small");
  require_at_most(batch.count, max_accesses_at_once, "the number of accesses");
  NearBlocks blocks(description_->task_key.device, launch_->id);
  // By code offset and cause.
  std::map<std::pair<uint64_t, Cause>, std::pair<Offence, uint64_t>> found;
  for (size_t index = 0; index < batch.count; ++index) {
    const kautopsy_access access = access_at(batch, index);
    require(access.direction != 0 && access.direction <= any_direction,
            "a direction is no KAUTOPSY_ACCESS_*");
    const Zones& zones = zones_for(access, blocks);
    const Cause cause = judge_access(access, zones);
    if (cause == Cause::unknown) continue;
    const Offence offence = offence_of(access, cause, zones);
    const std::pair key(access.code_offset, offence.cause);
    ++found.try_emplace(key, offence, 0).first->second.second;
  }
  const std::lock_guard lock(mutex_);
  for (auto& [key, first] : found) {
    auto& [offence, hits] = first;
    if (offence.facts.access) offence.facts.access->hits = hits;
    if (told_.insert(place_of(offence)).second) report_offence(offence);
  }
}

}  // namespace kautopsy::probe::api
