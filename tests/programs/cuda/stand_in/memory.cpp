#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "device.h"

using namespace stand_in;

namespace {

constexpr size_t alignment = 512;

void* as_pointer(uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Like a driver, it gives an address out again as soon as it is free.
std::multimap<size_t, uint64_t>& freed_memory() {
  static auto* const by_size = new std::multimap<size_t, uint64_t>;
  return *by_size;
}

CUresult allocate(CUdeviceptr* pointer, size_t size) {
  const std::lock_guard lock(device().mutex);
  const auto freed = freed_memory().extract(size);
  *pointer =
      freed ? freed.mapped()
            : reinterpret_cast<uint64_t>(std::aligned_alloc(alignment, ((size / alignment) + 1) * alignment));
  device().memory[*pointer] = size;
  return state();
}

CUresult release(CUdeviceptr pointer) {
  const std::lock_guard lock(device().mutex);
  const auto memory = device().memory.extract(pointer);
  if (!memory) return CUDA_ERROR_INVALID_VALUE;
  freed_memory().emplace(memory.mapped(), pointer);
  return state();
}

}  // namespace

void* stand_in::reach(uint64_t address, size_t size) {
  const std::lock_guard lock(device().mutex);
  auto memory = device().memory.upper_bound(address);
  if (memory == device().memory.begin()) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS};
  --memory;
  if (address + size > memory->first + memory->second) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS};
  return as_pointer(address);
}

Work stand_in::fill_work(CUdeviceptr destination, unsigned value, size_t count) {
  return [=] { std::fill_n(static_cast<unsigned*>(reach(destination, count * sizeof value)), count, value); };
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  const CUresult error = state_for_unsafe_call();
  return error != CUDA_SUCCESS ? error : allocate(pointer, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream /*stream*/) {
  return allocate(pointer, size);
}

CUresult cuMemAllocPitch(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height,
                         unsigned /*element*/) {
  *pitch = (width + alignment - 1) / alignment * alignment;
  return cuMemAlloc(pointer, *pitch * height);
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, size);
  *pointer = as_pointer(address);
  return result;
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned /*flags*/) {
  if (const CUresult error = state_for_unsafe_call(); error != CUDA_SUCCESS) return error;
  const std::lock_guard lock(device().mutex);
  device().memory[reinterpret_cast<uint64_t>(pointer)] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned /*flags*/) {
  *address = reinterpret_cast<uint64_t>(pointer);
  return state();
}

CUresult cuMemFree(CUdeviceptr pointer) {
  const CUresult error = wait_for_device();
  return error != CUDA_SUCCESS ? error : release(pointer);
}

CUresult cuMemFreeHost(void* pointer) { return cuMemFree(reinterpret_cast<uint64_t>(pointer)); }

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return enqueue(stream, [=] { release(pointer); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
  return enqueue(stream, [=] { std::memmove(reach(destination, size), reach(source, size), size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t size, CUstream stream) {
  return enqueue(stream, [destination, staged = std::string(static_cast<const char*>(source), size)] {
    staged.copy(static_cast<char*>(reach(destination, staged.size())), staged.size());
  });
}

// Only from the device to pageable memory.
CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream stream) {
  return enqueue(stream, [=] { std::memcpy(as_pointer(destination), reach(source, size), size); });
}

CUresult cuMemcpyDtoH(void* destination, CUdeviceptr source, size_t size) {
  const CUresult error = enqueue(nullptr, [=] { std::memcpy(destination, reach(source, size), size); });
  return error != CUDA_SUCCESS ? error : wait_for_stream(nullptr);
}

CUresult cuMemsetD32Async(CUdeviceptr destination, unsigned value, size_t count, CUstream stream) {
  if (resolve(stream)->capture == nullptr) return enqueue(stream, fill_work(destination, value, count));
  return capture_fill(
      stream, {.dst = destination, .value = value, .elementSize = sizeof value, .width = count, .height = 1});
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
