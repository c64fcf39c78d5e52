// The late device under the name "cuda", for a torch without CUDA, with those functions of the driver and of
// NVRTC that the adapter calls. The scan kernel runs from its source.
#define BACKEND CUDA
#include "../../unit/scan_on_cpu.h"
#include "late_device.cpp"

namespace {

namespace scan = kautopsy::pytorch::scan;

int status() {
  const std::lock_guard lock(machine.mutex);
  if (machine.fault.empty()) return 0;
  return machine.fault.find("assert") != std::string::npos ? 710 : 700;
}

int queue(void* stream, std::function<bool()> task) {
  TORCH_CHECK(!machine.is_capturing, "the graph has got work of kautopsy's");
  if (status() == 0) enqueue(reinterpret_cast<int64_t>(stream), std::move(task));
  return status();
}

template <class T>
int give(T* place, T value) {
  *place = value;
  return 0;
}

}  // namespace

extern "C" {

int aoti_torch_get_current_cuda_stream(int /*device*/, int64_t* stream) {
  return give(stream, current_stream);
}

int nvrtcCreateProgram() { return 0; }
int nvrtcCompileProgram() { return 0; }
int nvrtcGetCUBINSize(void* /*program*/, size_t* size) { return give<size_t>(size, 1); }
int nvrtcGetCUBIN() { return 0; }
int nvrtcDestroyProgram() { return 0; }
const char* nvrtcGetErrorString() { return ""; }

int cuGetErrorName(int error, const char** name) {
  return give(name, error == 710 ? "CUDA_ERROR_ASSERT" : "CUDA_ERROR_ILLEGAL_ADDRESS");
}
int cuGetErrorString(int error, const char** text) {
  return give(text,
              error == 710 ? "device-side assert triggered" : "an illegal memory access was encountered");
}
int cuDeviceGet(int* handle, int index) { return give(handle, index); }
int cuDeviceGetAttribute(int* value) { return give(value, 2); }
int cuDevicePrimaryCtxRetain(void** context) { return give<void*>(context, &machine); }
int cuCtxGetCurrent(void** context) { return give<void*>(context, &machine); }
int cuCtxPushCurrent_v2() { return 0; }
int cuCtxPopCurrent_v2() { return 0; }
int cuThreadExchangeStreamCaptureMode() { return 0; }
int cuStreamIsCapturing(void* /*stream*/, int* state) { return give<int>(state, machine.is_capturing); }
int cuStreamQuery() { return status(); }
int cuMemHostRegister_v2() { return status(); }
int cuMemHostGetDevicePointer_v2(void** there, void* here) { return give(there, here); }
int cuMemAlloc_v2(void** data, size_t size) { return give(data, std::malloc(size)); }
int cuModuleLoadData() { return 0; }

int cuMemsetD8Async(void* data, unsigned char value, size_t size) {
  std::memset(data, value, size);
  return status();
}

int cuModuleGetFunction(size_t* parameter_size, void* /*module*/, const char* name) {
  const bool takes_few = std::string_view(name) == "kautopsy_scan_few";
  return give(parameter_size,
              takes_few ? sizeof(scan::Launch<scan::few_items>) : sizeof(scan::Launch<scan::max_items>));
}

int cuStreamSynchronize(int64_t stream) {
  try {
    wait_for(stream);
  } catch (const c10::Error&) {
    return status();
  }
  return 0;
}

int cuStreamWriteValue32_v2(void* stream, uint32_t* place, uint32_t value) {
  return queue(stream, [=] { return give(place, value) == 0; });
}

int cuLaunchKernel(size_t parameter_size, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                   unsigned /*threads*/, unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/, void* stream,
                   void** parameters) {
  scan::Launch<scan::max_items> launch{};
  std::memcpy(&launch, parameters[0], parameter_size);
  const scan::Job job = launch.job;
  std::vector<scan::Result> results(job.item_count);
  std::tie(launch.job.results, launch.job.mark_place) = std::tuple(results.data(), nullptr);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    scan::kautopsy_scan_many(launch);
  ++machine.kernels;
  return queue(stream, [=] {
    for (size_t item = 0; item < results.size(); ++item) {
      if (results[item].stamp == job.stamp) job.results[item] = results[item];
    }
    return job.mark_place == nullptr || give(job.mark_place, job.mark) == 0;
  });
}
}
