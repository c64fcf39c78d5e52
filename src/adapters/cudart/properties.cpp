#include "cudart/properties.h"

#include <cstring>

#include "cudart/device.h"

namespace kautopsy::cudart {
namespace {

// clock() counts nanoseconds.
constexpr int clock_khz = 1'000'000;

unsigned device_flags = cudaDeviceMapHost;

cudaDeviceProp described() {
  cudaDeviceProp all{.name = "kautopsy's simulator"};
  all.major = 8;
  all.totalGlobalMem = threads::Regions::capacity;
  all.totalConstMem = size_t{64} << 10;
  all.sharedMemPerBlock = size_t{48} << 10;
  all.sharedMemPerBlockOptin = size_t{163} << 10;
  all.sharedMemPerMultiprocessor = size_t{164} << 10;
  all.reservedSharedMemPerBlock = 1024;
  all.regsPerBlock = all.regsPerMultiprocessor = 65536;
  all.warpSize = threads::warp_size;
  all.memPitch = INT32_MAX;
  all.maxThreadsPerBlock = all.maxThreadsDim[0] = all.maxThreadsDim[1] = 1024;
  all.maxThreadsDim[2] = 64;
  all.maxGridSize[0] = INT32_MAX;
  all.maxGridSize[1] = all.maxGridSize[2] = 65535;
  all.multiProcessorCount = threads::multiprocessors;
  all.maxThreadsPerMultiProcessor = threads::threads_per_multiprocessor;
  all.maxBlocksPerMultiProcessor = threads::blocks_per_multiprocessor;
  all.textureAlignment = all.surfaceAlignment = 512;
  all.texturePitchAlignment = 32;
  all.memoryBusWidth = 128;
  all.l2CacheSize = 4 << 20;
  all.persistingL2CacheMaxSize = all.accessPolicyMaxWindowSize = 1 << 20;
  for (int* has :
       {&all.canMapHostMemory, &all.asyncEngineCount, &all.unifiedAddressing, &all.streamPrioritiesSupported,
        &all.globalL1CacheSupported, &all.localL1CacheSupported, &all.managedMemory,
        &all.concurrentManagedAccess, &all.canUseHostPointerForRegisteredMem, &all.cooperativeLaunch,
        &all.hostRegisterSupported, &all.memoryPoolsSupported, &all.hostNativeAtomicSupported})
    *has = 1;
  return all;
}

// A feature that is not named is absent.
size_t attribute(cudaDeviceAttr which) {
  const cudaDeviceProp& all = properties();
  if (which >= cudaDevAttrMaxBlockDimX && which <= cudaDevAttrMaxBlockDimZ)
    return all.maxThreadsDim[which - cudaDevAttrMaxBlockDimX];
  if (which >= cudaDevAttrMaxGridDimX && which <= cudaDevAttrMaxGridDimZ)
    return all.maxGridSize[which - cudaDevAttrMaxGridDimX];
  switch (which) {
    case cudaDevAttrMaxThreadsPerBlock: return all.maxThreadsPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlock: return all.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return all.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return all.sharedMemPerMultiprocessor;
    case cudaDevAttrReservedSharedMemoryPerBlock: return all.reservedSharedMemPerBlock;
    case cudaDevAttrTotalConstantMemory: return all.totalConstMem;
    case cudaDevAttrWarpSize: return all.warpSize;
    case cudaDevAttrMaxPitch: return all.memPitch;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return all.regsPerBlock;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return clock_khz;
    case cudaDevAttrTextureAlignment: return all.textureAlignment;
    case cudaDevAttrTexturePitchAlignment: return all.texturePitchAlignment;
    case cudaDevAttrMultiProcessorCount: return all.multiProcessorCount;
    case cudaDevAttrGlobalMemoryBusWidth: return all.memoryBusWidth;
    case cudaDevAttrL2CacheSize: return all.l2CacheSize;
    case cudaDevAttrMaxPersistingL2CacheSize:
    case cudaDevAttrMaxAccessPolicyWindowSize: return all.persistingL2CacheMaxSize;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return all.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return all.maxBlocksPerMultiProcessor;
    case cudaDevAttrComputeCapabilityMajor: return all.major;
    case cudaDevAttrSingleToDoublePrecisionPerfRatio: return 2;
    case cudaDevAttrGpuOverlap:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrAsyncEngineCount:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrGlobalL1CacheSupported:
    case cudaDevAttrLocalL1CacheSupported:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrHostNativeAtomicSupported:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    default: return 0;
  }
}

void require_device(int number) { require(number == 0, cudaErrorInvalidDevice); }

// These answer also after a fault.
template <class T>
cudaError_t tell(const char* name, T* place, const T& value, int number = 0) {
  if (place == nullptr || number != 0)
    return end_call(name, {place == nullptr ? cudaErrorInvalidValue : cudaErrorInvalidDevice});
  *place = value;
  return cudaSuccess;
}

}  // namespace

const cudaDeviceProp& properties() {
  static const cudaDeviceProp all = described();
  return all;
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return tell(__func__, count, 1); }
cudaError_t cudaGetDevice(int* number) { return tell(__func__, number, 0); }
cudaError_t cudaChooseDevice(int* number, const cudaDeviceProp*) { return tell(__func__, number, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return tell(__func__, version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return tell(__func__, version, CUDART_VERSION); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* all, int number) {
  return tell(__func__, all, properties(), number);
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int number, int peer) {
  return tell(__func__, can, 0, number | peer);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int number) {
  return tell(__func__, value, static_cast<int>(attribute(which)), number);
}

cudaError_t cudaDeviceGetP2PAttribute(int*, cudaDeviceP2PAttr, int, int) {
  return end_call(__func__, {cudaErrorInvalidDevice});
}
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return end_call(__func__, {cudaErrorInvalidDevice}); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return end_call(__func__, {cudaErrorInvalidDevice}); }

cudaError_t cudaSetDevice(int number) {
  return call(__func__, [&] { require_device(number); });
}

cudaError_t cudaInitDevice(int number, unsigned, unsigned) { return cudaSetDevice(number); }

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return call(__func__, [&] { device_flags = flags | cudaDeviceMapHost; });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return call(__func__, [&] { given(flags) = device_flags; });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int number) {
  return call(__func__, [&] {
    require_device(number);
    require(text != nullptr && size > 0 && std::snprintf(text, size, "0000:00:00.0") < size);
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return call(__func__, [&] {
    require(limit != cudaLimitStackSize || value <= size_t{512} << 10);
    device().limits[limit] = value;
  });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return call(__func__, [&] { given(value) = device().limits[limit]; });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return call(__func__, [&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}
}

}  // namespace kautopsy::cudart
