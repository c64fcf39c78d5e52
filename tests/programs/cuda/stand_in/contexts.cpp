#include <dlfcn.h>

#include <cstdio>
#include <utility>

#include "device.h"

using namespace stand_in;

namespace {

CUcontext only_context() { return reinterpret_cast<CUcontext>(&device()); }

// One level is enough. Unlike a vector, it is still there for a program's exit handlers.
thread_local CUcontext context_below;

void* own_symbol(const std::string& name) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&only_context), &self);
  static void* const library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name.c_str());
}

template <class Value, class Given>
CUresult answer(Value* place, Given value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  if (device().legacy == nullptr) device().legacy = new_stream(CU_STREAM_DEFAULT);
  return CUDA_SUCCESS;
}

// It has one form of each call.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  const bool is_per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  *function = nullptr;
  for (const char* suffix : {is_per_thread ? "_ptsz" : "", "", "_v2", "_v3"}) {
    if (*function == nullptr) *function = own_symbol(std::string(name) + suffix);
  }
  if (status != nullptr)
    *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS: return answer(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
    case CUDA_ERROR_INVALID_VALUE: return answer(name, "CUDA_ERROR_INVALID_VALUE");
    case CUDA_ERROR_NOT_SUPPORTED: return answer(name, "CUDA_ERROR_NOT_SUPPORTED");
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* handle, int ordinal) { return answer(handle, ordinal); }

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  return std::snprintf(name, size, "stand-in") > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute /*attribute*/, CUdevice /*device*/) {
  return answer(value, 1);
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice /*device*/) {
  *major = 8;
  return answer(minor, 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return answer(context, only_context());
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  wait_for_device();
  device().legacy = new_stream(CU_STREAM_DEFAULT);
  const std::lock_guard lock(device().mutex);
  device().memory.clear();
  ++device().context_id;
  device().error = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice /*device*/) {
  return answer(context, current_context = only_context());
}

CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current_context, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return answer(context, current_context); }
CUresult cuCtxGetDevice(CUdevice* handle) { return answer(handle, 0); }
CUresult cuCtxGetId(CUcontext /*context*/, unsigned long long* id) { return answer(id, device().context_id); }
CUresult cuCtxSynchronize() { return wait_for_device(); }

CUresult cuCtxPushCurrent(CUcontext context) {
  return answer(&context_below, std::exchange(current_context, context));
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return answer(context, std::exchange(current_context, context_below));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return answer(mode, std::exchange(capture_mode, *mode));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
