#include "cuda/allocations.h"

#include <cstring>
#include <map>

#include "cuda/hooks.h"
#include "cuda/streams.h"
#include "probe/memory.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::cuda {
namespace {

struct KnownRegions {
  probe::Mutex mutex;
  probe::AddressMap<RegionRef> by_address;
  std::atomic<uint64_t> releases = 0;

  // Another thread may have been given its address already.
  void remove(const RegionRef& region) {
    const RegionRef* found = by_address.starting_at(region->allocation->address);
    if (found == nullptr || *found != region) return;
    probe::record_release(region->allocation->id);
    by_address.erase(region->allocation->address);
  }
};

KnownRegions& address_map() { return probe::PerProcess<KnownRegions>::get(); }

enum class Source : uint8_t { context, pool, mapping, registration };

void add_region(uint64_t address, uint64_t size, Source source) noexcept {
  if (size == 0 || probe::OwnWork::is_under_way()) return;
  guarded([&] {
    auto region = std::make_shared<Region>();
    region->allocation = probe::define(Allocation{.size = size, .address = address}, nullptr);
    region->is_placed = source == Source::mapping || source == Source::registration;
    if (source != Source::pool && source != Source::mapping) driver().cuCtxGetCurrent(&region->context);
    KnownRegions& map = address_map();
    const std::lock_guard lock(map.mutex);
    // What overlaps it was released out of our sight.
    for (const RegionRef& old : map.by_address.assign(address, address + size, std::move(region)))
      probe::record_release(old->allocation->id);
  });
}

template <class Call>
CUresult release_regions(uint64_t address, uint64_t size, const Call& call) {
  Regions regions;
  guarded([&] {
    const std::lock_guard lock(address_map().mutex);
    regions = address_map().by_address.overlapping(address, address + size);
    std::erase_if(regions, [&](const RegionRef& region) { return region->allocation->address < address; });
  });
  const CUresult result = call();
  if (result != CUDA_SUCCESS || regions.empty()) return result;
  guarded([&] {
    const probe::Ref<Stack> stack = probe::current_stack();
    KnownRegions& map = address_map();
    const std::lock_guard lock(map.mutex);
    for (const RegionRef& region : regions) {
      region->released_at = stack;
      map.remove(region);
    }
    ++map.releases;
  });
  return result;
}

constexpr auto allocate_memory = [](const auto& next, auto* pointer, size_t size, auto... rest) {
  const CUresult result = next(pointer, size, rest...);
  if (result == CUDA_SUCCESS) add_region(address_of(*pointer), size, Source::context);
  return result;
};

constexpr auto allocate_rows = [](const auto& next, CUdeviceptr* pointer, size_t* pitch, size_t width,
                                  size_t height, unsigned element_size) {
  const CUresult result = next(pointer, pitch, width, height, element_size);
  if (result == CUDA_SUCCESS) add_region(*pointer, *pitch * height, Source::context);
  return result;
};

// It can make the stream wait for another. Under a capture, the memory is the graph's and comes with each
// replay.
bool is_ordered_outside_graph(CUstream handle) noexcept {
  Destination destination;
  guarded([&] { destination = destination_of(handle); });
  if (destination.stream) destination.stream->interrupt();
  return !destination.is_captured;
}

constexpr auto allocate_in_order = [](const auto& next, CUdeviceptr* pointer, size_t size, auto... rest) {
  const CUresult result = next(pointer, size, rest...);
  if (result == CUDA_SUCCESS && is_ordered_outside_graph(next.stream(stream_among(rest...))))
    add_region(*pointer, size, Source::pool);
  return result;
};

constexpr auto place_memory = [](const auto& next, auto pointer, size_t size, auto... rest) {
  const CUresult result = next(pointer, size, rest...);
  constexpr Source source = std::is_pointer_v<decltype(pointer)> ? Source::registration : Source::mapping;
  if (result == CUDA_SUCCESS) add_region(address_of(pointer), size, source);
  return result;
};

constexpr auto open_foreign = [](const auto& next, CUdeviceptr* pointer, CUipcMemHandle handle,
                                 unsigned flags) {
  const CUresult result = next(pointer, handle, flags);
  CUdeviceptr start = 0;
  size_t size = 0;
  if (result == CUDA_SUCCESS && driver().cuMemGetAddressRange(&start, &size, *pointer) == CUDA_SUCCESS)
    add_region(start, size, Source::context);
  return result;
};

// The driver counts the times that it was opened, so it may still be there.
constexpr auto close_foreign = [](const auto& next, CUdeviceptr pointer) {
  const CUresult result = next(pointer);
  if (result == CUDA_SUCCESS && driver().cuMemGetAddressRange(nullptr, nullptr, pointer) != CUDA_SUCCESS)
    release_regions(pointer, 1, [] { return CUDA_SUCCESS; });
  return result;
};

constexpr auto release_memory = [](const auto& next, auto pointer) {
  return release_regions(address_of(pointer), 1, [&] { return next(pointer); });
};

constexpr auto release_in_order = [](const auto& next, CUdeviceptr pointer, CUstream stream) {
  if (!is_ordered_outside_graph(next.stream(stream))) return next(pointer, stream);
  return release_regions(pointer, 1, [&] { return next(pointer, stream); });
};

constexpr auto unmap_memory = [](const auto& next, CUdeviceptr pointer, size_t size) {
  return release_regions(pointer, size, [&] { return next(pointer, size); });
};

// Most words are numbers, and the driver gives no address this low or this high.
template <class Condition>
bool any_word_like_address(std::string_view bytes, const Condition& condition) {
  constexpr uint64_t lowest = uint64_t{1} << 16;
  constexpr uint64_t highest = uint64_t{1} << 57;
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    if (word >= lowest && word < highest && condition(at, word)) return true;
  }
  return false;
}

Id refer_once(probe::LiveTask& task, const RegionRef& region, Regions* reached) {
  const Id id = region->allocation->id;
  if (std::ranges::any_of(task.needs, [&](const auto& need) { return need == region->allocation; }))
    return id;
  if (reached != nullptr) reached->push_back(region);
  return task.refer_to(region->allocation);
}

bool name_tensor(Pointer& pointer, uint64_t address) {
  const probe::Parent* parent = probe::current_parent();
  auto block = parent != nullptr ? parent->block_at(address) : std::nullopt;
  if (!block) return false;
  pointer.tensor = std::move(block->name);
  pointer.tensor_offset = address - block->start;
  pointer.tensor_size = block->size;
  return true;
}

std::optional<Pointer> pointer_at(uint64_t address, probe::LiveTask& task, Regions* reached) {
  KnownRegions& map = address_map();
  const std::lock_guard lock(map.mutex);
  const RegionRef* region = map.by_address.at(address);
  if (region == nullptr) return std::nullopt;
  return Pointer{.argument = static_cast<uint32_t>(task.arguments.size() - 1),
                 .allocation = refer_once(task, *region, reached),
                 .offset = address - (*region)->allocation->address};
}

}  // namespace

bool resolve_pointer(uint64_t address, probe::LiveTask& task, Regions* reached) {
  std::optional<Pointer> pointer = pointer_at(address, task, reached);
  if (!pointer) return false;
  Argument& argument = task.arguments.back();
  argument.kind = ArgumentKind::memory;
  argument.allocation = pointer->allocation;
  argument.offset = pointer->offset;
  if (name_tensor(*pointer, address)) task.pointers.push_back(std::move(*pointer));
  return true;
}

void resolve_inner_pointers(probe::LiveTask& task, Regions* reached) {
  any_word_like_address(task.arguments.back().bytes, [&](size_t at, uint64_t word) {
    if (std::optional<Pointer> pointer = pointer_at(word, task, reached)) {
      pointer->at = static_cast<uint32_t>(at);
      name_tensor(*pointer, word);
      task.pointers.push_back(std::move(*pointer));
    }
    return false;
  });
}

bool holds_pointers(std::string_view bytes) {
  KnownRegions& map = address_map();
  return any_word_like_address(bytes, [&](size_t, uint64_t word) {
    const std::lock_guard lock(map.mutex);
    return map.by_address.at(word) != nullptr;
  });
}

probe::Ref<Stack> release_of(const Region& region, uint64_t address) {
  KnownRegions& map = address_map();
  const std::lock_guard lock(map.mutex);
  const RegionRef* successor = region.is_placed ? map.by_address.at(address) : nullptr;
  return successor != nullptr && (*successor)->is_placed ? nullptr : region.released_at;
}

uint64_t release_count() { return address_map().releases; }

void forget_allocations_of(CUcontext context) {
  KnownRegions& map = address_map();
  const std::lock_guard lock(map.mutex);
  for (const RegionRef& region : map.by_address.overlapping(0, UINT64_MAX)) {
    if (region->context == context) map.remove(region);
  }
}

void hook_allocations(Hooks& hooks) {
  KAUTOPSY_HOOK(cuMemAlloc, "_v2", 3020, allocate_memory);
  KAUTOPSY_HOOK(cuMemAllocPitch, "_v2", 3020, allocate_rows);
  KAUTOPSY_HOOK(cuMemAllocManaged, "", 6000, allocate_memory);
  KAUTOPSY_HOOK(cuMemAllocHost, "_v2", 3020, allocate_memory);
  KAUTOPSY_HOOK(cuMemHostAlloc, "", 2020, allocate_memory);
  KAUTOPSY_HOOK(cuMemAllocAsync, "", 11020, allocate_in_order);
  KAUTOPSY_HOOK(cuMemAllocFromPoolAsync, "", 11020, allocate_in_order);
  KAUTOPSY_HOOK(cuMemHostRegister, "_v2", 6050, place_memory);
  KAUTOPSY_HOOK(cuMemMap, "", 10020, place_memory);
  KAUTOPSY_HOOK(cuIpcOpenMemHandle, "_v2", 11000, open_foreign);
  KAUTOPSY_HOOK(cuIpcCloseMemHandle, "", 4010, close_foreign);
  KAUTOPSY_HOOK(cuMemFree, "_v2", 3020, release_memory);
  KAUTOPSY_HOOK(cuMemFreeHost, "", 2000, release_memory);
  KAUTOPSY_HOOK(cuMemHostUnregister, "", 4000, release_memory);
  KAUTOPSY_HOOK(cuMemFreeAsync, "", 11020, release_in_order);
  KAUTOPSY_HOOK(cuMemUnmap, "", 10020, unmap_memory);
}

}  // namespace kautopsy::cuda
