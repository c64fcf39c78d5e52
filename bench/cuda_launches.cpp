// Launches an empty kernel COUNT times, and prints what each cost and how memory grew. See cuda.py.
// With `marks`, it also makes the calls into the driver that kautopsy adds to a launch.
#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <string>

namespace {

constexpr const char* empty_kernel = R"(.version 7.0
.target sm_52
.address_size 64
.visible .entry _Z4axpyPfPKffi(.param .u64 y, .param .u64 x, .param .f32 a, .param .u32 n) { ret; })";

void check(CUresult result) {
  if (result != CUDA_SUCCESS) std::abort();
}

double nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (static_cast<double>(time.tv_sec) * 1e9) + static_cast<double>(time.tv_nsec);
}

double private_mebibytes() {
  long resident = 0;
  long shared = 0;
  std::ifstream("/proc/self/statm") >> resident >> resident >> shared;
  return static_cast<double>((resident - shared) * sysconf(_SC_PAGESIZE)) / (1 << 20);
}

}  // namespace

int main(int word_count, char** words) {
  const long count = std::stol(words[1]);
  const bool marks = word_count > 2;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr x = 0;
  CUdeviceptr y = 0;
  void* mark = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, empty_kernel));
  check(cuModuleGetFunction(&kernel, module, "_Z4axpyPfPKffi"));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuMemAlloc(&x, 1024));
  check(cuMemAlloc(&y, 1024));
  check(cuMemHostAlloc(&mark, 4, CU_MEMHOSTALLOC_DEVICEMAP));
  float a = 2;
  int n = 256;
  std::array<void*, 4> parameters{&y, &x, &a, &n};

  // Bursts that fit in the driver's queue keep the device's own pace out of the host's time.
  constexpr long burst = 200;
  const auto launch = [&](long times) {
    double host = 0;
    for (long done = 0; done < times; done += burst) {
      host -= nanoseconds(CLOCK_THREAD_CPUTIME_ID);
      for (long index = 0; index < burst; ++index) {
        CUstreamCaptureStatus status{};
        unsigned long long id = 0;
        if (marks) check(cuStreamIsCapturing(stream, &status));
        if (marks) check(cuStreamGetId(stream, &id));
        check(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, parameters.data(), nullptr));
        if (marks) check(cuStreamWriteValue32(stream, reinterpret_cast<CUdeviceptr>(mark), 1, 0));
      }
      host += nanoseconds(CLOCK_THREAD_CPUTIME_ID);
      check(cuStreamSynchronize(stream));
    }
    return host;
  };
  launch(count / 10);
  const double early = private_mebibytes();
  const double start = nanoseconds(CLOCK_MONOTONIC);
  const double host = launch(count);
  const double wall = nanoseconds(CLOCK_MONOTONIC) - start;
  std::printf(R"({"host_ns": %f, "wall_ns": %f, "early_mib": %f, "late_mib": %f})",
              host / static_cast<double>(count), wall / static_cast<double>(count), early,
              private_mebibytes());
}
