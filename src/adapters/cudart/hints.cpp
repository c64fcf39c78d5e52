// Calls that only steer caches, pools and migration, of which the simulator has none.
#include "cudart/api.h"

namespace kautopsy::cudart {
namespace {

cudaError_t accept(const char* name) {
  return call(name, [] {});
}

template <class T>
cudaError_t answer(const char* name, T* place, T value) {
  return call(name, [&] { given(place) = value; });
}

cudaError_t give_pool(const char* name, cudaMemPool_t* pool) {
  static char only_pool;
  return answer(name, pool, reinterpret_cast<cudaMemPool_t>(&only_pool));
}

}  // namespace

extern "C" {

cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, cudaMemLocation) { return accept(__func__); }
cudaError_t cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned, cudaStream_t) {
  return accept(__func__);
}
cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void*, size_t, unsigned) { return accept(__func__); }
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaLaunchAttributeID, const cudaLaunchAttributeValue*) {
  return accept(__func__);
}
cudaError_t cudaCtxResetPersistingL2Cache() { return accept(__func__); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return accept(__func__); }
cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return answer(__func__, config, cudaFuncCachePreferNone);
}
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return accept(__func__); }
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return accept(__func__); }
cudaError_t cudaFuncSetSharedMemConfig(const void*, cudaSharedMemConfig) { return accept(__func__); }
cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) { return accept(__func__); }
cudaError_t cudaDeviceGraphMemTrim(int) { return accept(__func__); }
cudaError_t cudaProfilerStart() {
  return accept(__func__);
}  // NOLINT(misc-use-internal-linkage): it has its own header
cudaError_t cudaProfilerStop() { return accept(__func__); }  // NOLINT(misc-use-internal-linkage)

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) { return give_pool(__func__, pool); }
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int) { return give_pool(__func__, pool); }
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return give_pool(__func__, pool);
}
cudaError_t cudaDeviceSetMemPool(int, cudaMemPool_t) { return accept(__func__); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return accept(__func__); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return accept(__func__); }
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t, const cudaMemAccessDesc*, size_t) { return accept(__func__); }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return accept(__func__); }
}

}  // namespace kautopsy::cudart
