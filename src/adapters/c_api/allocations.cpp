#include "c_api/allocations.h"

#include <fmt/core.h>

#include <deque>
#include <ranges>

#include "c_api/arguments.h"
#include "c_api/devices.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/switches.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_past_blocks = 65'536;

struct DeviceBlocks {
  Blocks blocks;
  std::deque<std::pair<Id, Zone>> past;  // by when they were freed
  Id forgotten_up_to = 0;
};

struct AllDeviceBlocks {
  std::mutex mutex;
  std::map<uint32_t, DeviceBlocks> by_device;
};

kautopsy_allocation allocation_from(const kautopsy_allocation* given) {
  const auto own = own_copy(given, offsetof(kautopsy_allocation, buffer), "kautopsy_allocation");
  require(own.within <= KAUTOPSY_WITHIN_BUFFER, "the allocation's `within` is no KAUTOPSY_WITHIN_*");
  return own;
}

// The memory that it lies in, and its offset there.
std::pair<std::shared_ptr<Memory>, uint64_t> pool_of(const kautopsy_allocation& own) {
  const bool is_shared = own.within == KAUTOPSY_WITHIN_SHARED;
  for (const Runtime* runtime : attached_runtimes()) {
    auto pool = is_shared ? runtime->shared_memory_at(own.address) : runtime->memory_with_handle(own.buffer);
    if (!pool || pool->allocation()->image) continue;
    const uint64_t offset = own.address - pool->allocation()->address;
    return {std::move(pool), offset};
  }
  throw Refusal(KAUTOPSY_ERROR_UNKNOWN_HANDLE, is_shared
                                                   ? fmt::format("{:#x} is in no shared memory", own.address)
                                                   : "that is no buffer which the program holds");
}

void add_block(Blocks& blocks, int64_t begin, const Ref<Allocation>& block) {
  if (const auto other = blocks.in_the_way(begin, begin + static_cast<int64_t>(block->size))) {
    throw Refusal(KAUTOPSY_ERROR_INVALID_ARGUMENT,
                  fmt::format("it overlaps block {}, which has not been freed", other->allocation->number));
  }
  blocks.add(begin, block);
}

std::optional<Offence> free_on_device(const kautopsy_allocation& own, const Ref<Stack>& stack) {
  auto& all = PerProcess<AllDeviceBlocks>::get();
  const std::lock_guard lock(all.mutex);
  DeviceBlocks& device = all.by_device[own.device];
  const auto begin = static_cast<int64_t>(own.address);
  if (const Zone* block = device.blocks.zones().at(begin);
      block != nullptr && block->is_open() && block->begin == begin)
    device.past.emplace_back(next_id(), *block);
  if (device.past.size() > max_past_blocks) {
    device.forgotten_up_to = device.past.front().first;
    device.past.pop_front();
  }
  return device.blocks.free(begin, stack);
}

}  // namespace

void declare_allocation(const kautopsy_allocation* given) {
  const kautopsy_allocation own = allocation_from(given);
  require((own.flags & ~uint32_t{KAUTOPSY_ALLOCATION_READ_ONLY}) == 0, "a flag is no KAUTOPSY_ALLOCATION_*");
  Allocation block{.kind = AllocationKind::block,
                   .size = own.size,
                   .flags = own.flags != 0 ? read_only_block : 0,
                   .name = text_from(own.name, "the allocation's name")};
  int64_t end = 0;
  require(own.size > 0 && own.size <= INT64_MAX &&
              !__builtin_add_overflow(static_cast<int64_t>(own.address), own.size, &end) &&
              own.address + own.size > own.address,
          "the allocation is empty, or crosses the middle or the end of the address space");
  if (own.within == KAUTOPSY_WITHIN_DEVICE) {
    const Ref<Allocation> defined = define(std::move(block), nullptr);
    auto& all = PerProcess<AllDeviceBlocks>::get();
    const std::lock_guard lock(all.mutex);
    add_block(all.by_device[own.device].blocks, static_cast<int64_t>(own.address), defined);
    return;
  }
  const auto [pool, offset] = pool_of(own);
  require(offset + own.size <= pool->allocation()->size,
          "the allocation does not fit in its buffer or region");
  const auto own_offset = static_cast<int64_t>(block.offset = offset);
  const Ref<Allocation> defined = define(std::move(block), pool->allocation());
  with_blocks(*pool, [&](Blocks& blocks, int64_t start) { add_block(blocks, start + own_offset, defined); });
}

void free_allocation(const kautopsy_allocation* given) {
  const kautopsy_allocation own = allocation_from(given);
  const Ref<Stack> stack = current_stack();
  std::optional<Offence> offence;
  if (own.within == KAUTOPSY_WITHIN_DEVICE) {
    offence = free_on_device(own, stack);
  } else {
    const auto pool = pool_of(own);
    with_blocks(*pool.first, [&](Blocks& blocks, int64_t start) {
      offence = blocks.free(static_cast<int64_t>(start + pool.second), stack);
    });
  }
  if (!offence) return;
  offence->api = c_runtime().api();
  offence->call = "kautopsy_free_allocation";
  if (offence->facts.freed_address) offence->facts.freed_address = own.address;
  if (checks_memory()) report_offence(*offence);
  throw Refusal(KAUTOPSY_ERROR_UNKNOWN_HANDLE, fmt::format("no allocation starts at {:#x}", own.address));
}

Zones device_blocks_near(uint32_t device, int64_t address, Id time) {
  auto& all = PerProcess<AllDeviceBlocks>::get();
  const std::lock_guard lock(all.mutex);
  const DeviceBlocks& known = all.by_device[device];
  for (const auto& [freed_at, block] : std::views::reverse(known.past)) {
    if (freed_at < time) break;
    if (block.allocation->id < time && block.begin <= address && address < block.end) return {block};
  }
  const Zone* there = known.blocks.zones().at(address);
  if ((there == nullptr || !there->is_open()) && time < known.forgotten_up_to)
    throw Refusal(KAUTOPSY_ERROR_LIMIT, "too many allocations have been freed since the launch began");
  return there != nullptr ? Zones{*there} : known.blocks.zones().around(address);
}

}  // namespace kautopsy::probe::api
