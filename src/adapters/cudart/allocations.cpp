#include "cudart/allocations.h"

#include "cudart/device.h"

namespace kautopsy::cudart {
namespace {

using threads::regions;
using threads::Space;
using threads::untagged;

constexpr size_t pitch_alignment = 512;

Allocated& own(threads::Region& region) {
  const auto allocated = std::make_shared<Allocated>();
  allocated->memory = record_memory(region);
  if (allocated->memory) allocated->allocation = allocated->memory->allocation();
  region.owner = allocated;
  return *allocated;
}

void disown(Allocated& allocated) {
  allocated.is_released = true;
  allocated.released_at = recorded_stack();
  if (allocated.memory) allocated.memory->life.is_released = true;
  allocated.memory = nullptr;
}

RegionRef region_to_free(const char* name, const void* pointer, bool is_host_memory) {
  RegionRef region = regions().around(untagged(pointer));
  const Allocated* allocated = region ? allocated_as(*region) : nullptr;
  if (allocated == nullptr || allocated->is_released || region->begin != untagged(pointer)) {
    report_misuse(Cause::invalid_free, name, allocated != nullptr ? region.get() : nullptr,
                  reinterpret_cast<uint64_t>(pointer));
    throw Error{cudaErrorInvalidValue};
  }
  require(is_host_memory == (region->space == Space::pinned));
  return region;
}

cudaError_t free_at_once(const char* name, void* pointer, bool is_host_memory) {
  return call(name, [&] {
    if (pointer == nullptr) return;
    const RegionRef region = region_to_free(name, pointer, is_host_memory);
    disown(*allocated_as(*region));
    device().wait_for_all();
    Stream& stream = device().stream(nullptr);
    device().submit(stream, ReleaseCommand{region});
    device().wait_for(stream);
  });
}

cudaError_t allocate_as(const char* name, void** pointer, size_t size, Space space) {
  return call(name, [&] { given(pointer) = allocate(size, space); });
}

}  // namespace

void* allocate(size_t size, Space space, uint64_t address) {
  if (size == 0) return nullptr;
  const RegionRef region = regions().allocate(size, space, address);
  require(region != nullptr, cudaErrorMemoryAllocation);
  own(*region);
  return std::bit_cast<void*>(region->begin | (space == Space::global ? threads::device_tag : 0));
}

RegionRef region_for(uint64_t address, uint64_t size, bool writes) {
  const bool is_on_device = address != untagged(address);
  RegionRef region = regions().around(untagged(address));
  if (region && !is_on_device && !region->holds(address, 1)) region = nullptr;
  const Allocated* allocated = region ? allocated_as(*region) : nullptr;
  if (allocated != nullptr && allocated->is_registered &&
      (allocated->is_released || !region->holds(address, size)))
    return nullptr;
  if (allocated != nullptr && allocated->is_released) {
    report_misuse(Cause::use_after_free, "a transfer", region.get(), address);
    throw Error{cudaErrorInvalidValue};
  }
  if (region && !region->holds(untagged(address), size))
    report_overrun(*region, untagged(address), size, writes);
  require(region ? region->holds(untagged(address), size) : !is_on_device && address != 0);
  return region;
}

RegionRef variable_at(const void* symbol) {
  RegionRef region = regions().around(untagged(symbol));
  require(region && region->variable != nullptr && region->begin == untagged(symbol), cudaErrorInvalidSymbol);
  return region;
}

void release_everything() {
  for (const RegionRef& region : regions().all()) {
    Allocated* allocated = allocated_as(*region);
    if (allocated == nullptr || allocated->is_released) continue;
    disown(*allocated);
    release_now(*region);
  }
}

bool frees_its_memory() { return device().fault() == cudaSuccess; }

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate_as(__func__, pointer, size, Space::global);
}
cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return allocate_as(__func__, pointer, size, Space::pinned);
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned /*flags*/) {
  return allocate_as(__func__, pointer, size, Space::managed);
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return allocate_as(__func__, pointer, size, Space::pinned);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return call(__func__, [&] {
    size_t size = 0;
    given(pitch) = threads::round_up(width, pitch_alignment);
    require(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &size), cudaErrorMemoryAllocation);
    given(pointer) = allocate(size, Space::global);
  });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pointer, cudaExtent extent) {
  if (pointer == nullptr) return end_call(__func__, {cudaErrorInvalidValue});
  pointer->xsize = extent.width;
  pointer->ysize = extent.height;
  return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width, extent.height * extent.depth);
}

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return call(__func__, [&] {
    device().stream(stream);
    given(pointer) = allocate(size, Space::global);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
  return cudaMallocAsync(pointer, size, stream);
}

cudaError_t cudaFree(void* pointer) { return free_at_once(__func__, pointer, false); }
cudaError_t cudaFreeHost(void* pointer) { return free_at_once(__func__, pointer, true); }
cudaError_t cudaHostUnregister(void* pointer) { return free_at_once(__func__, pointer, true); }

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t handle) {
  return call(__func__, [&] {
    Stream& stream = device().stream(handle);
    if (pointer == nullptr) return;
    const RegionRef region = region_to_free("cudaFreeAsync", pointer, false);
    Allocated& allocated = *allocated_as(*region);
    // A graph keeps its address for every launch.
    if (stream.capture && allocated.memory) allocated.memory->life.is_released = true;
    if (stream.capture) return;
    disown(allocated);
    device().submit(stream, ReleaseCommand{region});
  });
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned /*flags*/) {
  return call(__func__, [&] {
    require(pointer != nullptr && size != 0);
    const RegionRef region = regions().adopt(untagged(pointer), size, Space::pinned);
    require(region != nullptr, cudaErrorHostMemoryAlreadyRegistered);
    own(*region).is_registered = true;
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return call(__func__, [&] {
    const RegionRef region = regions().around(untagged(on_host));
    require(region && region->space != Space::global);
    given(on_device) = on_host;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call(__func__, [&] {
    const RegionRef region = regions().around(untagged(pointer));
    const Allocated* allocated = region ? allocated_as(*region) : nullptr;
    void* own_pointer = const_cast<void*>(pointer);
    given(attributes) = {
        .type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId, .hostPointer = own_pointer};
    if (!region || !region->holds(untagged(pointer), 1) || (allocated != nullptr && allocated->is_released))
      return;
    *attributes = {.type = cudaMemoryTypeDevice, .devicePointer = own_pointer};
    if (region->space != Space::pinned && region->space != Space::managed) return;
    attributes->type = region->space == Space::pinned ? cudaMemoryTypeHost : cudaMemoryTypeManaged;
    attributes->hostPointer = own_pointer;
  });
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return call(__func__, [&] { given(pointer) = threads::at_address(variable_at(symbol)->begin); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return call(__func__, [&] { given(size) = variable_at(symbol)->size; });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call(__func__, [&] {
    if (total != nullptr) *total = threads::Regions::capacity;
    if (free != nullptr) *free = threads::Regions::capacity - regions().bytes_in_use();
  });
}
}

}  // namespace kautopsy::cudart
