#include "torch/cuda/api.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace kautopsy::pytorch::cuda {
namespace {

const Api* load() {
  static Api found;
  Binder driver(dlopen("libcuda.so.1", RTLD_NOLOAD | RTLD_LAZY));
  driver(found.error_name, "cuGetErrorName")(found.error_string, "cuGetErrorString");
  driver(found.get_device, "cuDeviceGet")(found.device_attribute, "cuDeviceGetAttribute");
  driver(found.retain_primary_context, "cuDevicePrimaryCtxRetain")(found.current_context, "cuCtxGetCurrent");
  driver(found.push_context, "cuCtxPushCurrent_v2")(found.pop_context, "cuCtxPopCurrent_v2");
  driver(found.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  driver(found.capture_status, "cuStreamIsCapturing")(found.query_stream, "cuStreamQuery");
  driver(found.synchronize_stream, "cuStreamSynchronize")(found.write_value, "cuStreamWriteValue32_v2");
  driver(found.register_host, "cuMemHostRegister_v2")(found.device_pointer, "cuMemHostGetDevicePointer_v2");
  driver(found.allocate, "cuMemAlloc_v2")(found.fill, "cuMemsetD8Async");
  driver(found.load_module, "cuModuleLoadData")(found.get_function, "cuModuleGetFunction");
  driver(found.launch, "cuLaunchKernel");
  // ROCm's builds call their devices "cuda" too, and have no such library.
  Binder torch(dlopen("libtorch_cuda.so", RTLD_NOLOAD | RTLD_LAZY));
  torch(found.torch_stream, "aoti_torch_get_current_cuda_stream");
  return driver.is_whole() && torch.is_whole() ? &found : nullptr;
}

}  // namespace

const Api* api() {
  static const Api* const found = load();
  return found;
}

std::string text_of(Status status) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api()->error_name(status, &name) != success || api()->error_string(status, &text) != success)
    return fmt::format("CUDA error {}", status);
  return fmt::format("CUDA error: {} ({}, {})", text, name, status);
}

InContext::InContext(Handle context) {
  Handle current = nullptr;
  api()->current_context(&current);
  has_pushed_ = current != context && api()->push_context(context) == success;
}

InContext::~InContext() {
  Handle popped = nullptr;
  if (has_pushed_) api()->pop_context(&popped);
}

void* Binder::find(const char* name) {
  void* address = library_ != nullptr ? dlsym(library_, name) : nullptr;
  is_whole_ = is_whole_ && address != nullptr;
  return address;
}

}  // namespace kautopsy::pytorch::cuda
