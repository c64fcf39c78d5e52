// The driver that our libcuda.so.1 has displaced.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "cuda_codes/fault_codes.h"

namespace kautopsy::cuda {

// False if there is none.
bool load_driver();

// Null if the driver lacks it.
void* driver_symbol(const char* name);

template <class Function>
Function driver_function(const char* name) {
  if (void* symbol = driver_symbol(name)) return reinterpret_cast<Function>(symbol);
  return [](auto...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

// The header's macros turn each name into that of its newest version.
#define KAUTOPSY_QUOTED(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member
#define KAUTOPSY_DRIVER_CALL(name) \
  decltype(&::name) name = driver_function<decltype(&::name)>(KAUTOPSY_QUOTED(name))
// NOLINTEND(bugprone-macro-parentheses)

// Our own calls, which no hook sees.
struct Driver {
  KAUTOPSY_DRIVER_CALL(cuCtxGetCurrent);
  KAUTOPSY_DRIVER_CALL(cuCtxGetDevice);
  KAUTOPSY_DRIVER_CALL(cuCtxGetId);
  KAUTOPSY_DRIVER_CALL(cuCtxPopCurrent);
  KAUTOPSY_DRIVER_CALL(cuCtxPushCurrent);
  KAUTOPSY_DRIVER_CALL(cuDeviceGetName);
  KAUTOPSY_DRIVER_CALL(cuDriverGetVersion);
  KAUTOPSY_DRIVER_CALL(cuFuncGetModule);
  KAUTOPSY_DRIVER_CALL(cuFuncGetName);
  KAUTOPSY_DRIVER_CALL(cuFuncGetParamInfo);
  KAUTOPSY_DRIVER_CALL(cuGetErrorName);
  KAUTOPSY_DRIVER_CALL(cuGetProcAddress);
  KAUTOPSY_DRIVER_CALL(cuGraphAddBatchMemOpNode);
  KAUTOPSY_DRIVER_CALL(cuGraphAddDependencies);
  KAUTOPSY_DRIVER_CALL(cuGraphChildGraphNodeGetGraph);
  KAUTOPSY_DRIVER_CALL(cuGraphDestroyNode);
  KAUTOPSY_DRIVER_CALL(cuGraphGetNodes);
  KAUTOPSY_DRIVER_CALL(cuGraphKernelNodeGetParams);
  KAUTOPSY_DRIVER_CALL(cuGraphMemcpyNodeGetParams);
  KAUTOPSY_DRIVER_CALL(cuGraphMemsetNodeGetParams);
  KAUTOPSY_DRIVER_CALL(cuGraphNodeGetDependencies);
  KAUTOPSY_DRIVER_CALL(cuGraphNodeGetType);
  KAUTOPSY_DRIVER_CALL(cuKernelGetLibrary);
  KAUTOPSY_DRIVER_CALL(cuKernelGetName);
  KAUTOPSY_DRIVER_CALL(cuKernelGetParamInfo);
  KAUTOPSY_DRIVER_CALL(cuMemGetAddressRange);
  KAUTOPSY_DRIVER_CALL(cuMemHostGetDevicePointer);
  KAUTOPSY_DRIVER_CALL(cuMemHostRegister);
  KAUTOPSY_DRIVER_CALL(cuMemcpyAsync);
  KAUTOPSY_DRIVER_CALL(cuStreamGetCaptureInfo);
  KAUTOPSY_DRIVER_CALL(cuStreamGetCtx);
  KAUTOPSY_DRIVER_CALL(cuStreamGetFlags);
  KAUTOPSY_DRIVER_CALL(cuStreamGetId);
  KAUTOPSY_DRIVER_CALL(cuStreamIsCapturing);
  KAUTOPSY_DRIVER_CALL(cuStreamQuery);
  KAUTOPSY_DRIVER_CALL(cuStreamSynchronize);
  KAUTOPSY_DRIVER_CALL(cuStreamWriteValue32);
  KAUTOPSY_DRIVER_CALL(cuThreadExchangeStreamCaptureMode);
};

// Only once it is loaded.
inline const Driver& driver() {
  static const Driver calls;
  return calls;
}

// While any thread captures a graph, calls that might synchronise would ruin the capture. Ours do not.
class RelaxedCapture {
 public:
  RelaxedCapture() : is_changed_(driver().cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (is_changed_) driver().cuThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_changed_;
};

class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) : result_(driver().cuCtxPushCurrent(context)) {}
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    CUcontext popped = nullptr;
    if (result_ == CUDA_SUCCESS) driver().cuCtxPopCurrent(&popped);
  }

  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

}  // namespace kautopsy::cuda
