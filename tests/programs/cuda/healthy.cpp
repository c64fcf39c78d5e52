#include <cudaTypedefs.h>

#include <cstdio>

#include "embedded/kernels.h"
#include "scenes.h"

namespace {

void launch_forms() {
  CUdeviceptr buffer = new_buffer();
  int value = 1;
  int count = element_count;
  Parameters parameters(buffer, value, count);
  void** pointers = parameters.pointers.data();
  // @cuda-first
  check(cuLaunchKernel(gpu.fill, 2, 3, 1, 128, 1, 2, 512, nullptr, pointers, nullptr));
  ++value;
  const CUlaunchConfig config{1, 1, 1, 32, 1, 1};
  check(cuLaunchKernelEx(&config, gpu.fill, pointers, nullptr));
  ++value;
  check(cuLaunchCooperativeKernel(gpu.fill, 1, 1, 1, 32, 1, 1, 0, nullptr, pointers));

  ++value;
  struct {
    CUdeviceptr buffer;
    int value;
    int count;
  } packed{buffer, value, count};
  size_t size = sizeof packed;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size};
  check(cuLaunchKernel(gpu.fill, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra.data()));

  // As NVIDIA's runtime does it: a library's kernel, through a function that the driver hands out.
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check(cuLibraryLoadData(&library, embedded::kernels, nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cuLibraryGetKernel(&kernel, library, "_Z4fillPiii"));
  for (const auto flags :
       {CU_GET_PROC_ADDRESS_LEGACY_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM}) {
    void* launch = nullptr;
    check(cuGetProcAddress("cuLaunchKernel", &launch, CUDA_VERSION, flags, nullptr));
    ++value;
    check(reinterpret_cast<PFN_cuLaunchKernel_v4000>(launch)(reinterpret_cast<CUfunction>(kernel), 1, 1, 1,
                                                             32, 1, 1, 0, nullptr, pointers, nullptr));
  }
  print_first(buffer);
}

void memory_kinds() {
  CUstream stream = new_stream();
  CUdeviceptr pooled = 0;
  CUdeviceptr rows = 0;
  size_t pitch = 0;
  void* pinned = nullptr;
  check(cuMemAllocAsync(&pooled, 100 * sizeof(int), stream));
  check(cuMemAllocPitch(&rows, &pitch, 512, 3, 4));
  check(cuMemHostAlloc(&pinned, 300 * sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
  const CUdeviceptr plain = new_buffer();
  check(cuMemsetD32Async(plain, 40, element_count, stream));
  check(cuMemcpyDtoDAsync(pooled + 4, plain, 64, stream));
  check(LAUNCH(add, stream, Sum{.term = 1, .to = rows + 8, .from = pooled + 4}));
  check(LAUNCH(add, stream, Sum{.term = 1, .to = reinterpret_cast<CUdeviceptr>(pinned), .from = rows + 8}));
  check(cuMemFreeAsync(pooled, stream));
  check(cuStreamSynchronize(stream));
  std::printf("%d\n", *static_cast<int*>(pinned));
  check(cuMemFreeHost(pinned));
  check(cuStreamDestroy(stream));
}

void pointer_table() {
  const CUdeviceptr table = new_buffer();
  const CUdeviceptr row = new_buffer();
  check(cuMemcpyHtoDAsync(table + 16, &row, sizeof row, nullptr));
  check(LAUNCH(fill, nullptr, table, 1, 1));
  print_first(table);
}

// Nothing orders the two kernels, and the first ends only if the second runs beside it.
void handshake() {
  const CUdeviceptr flag = new_buffer();
  CUstream first = new_stream();
  check(LAUNCH(fill, first, flag, 0, element_count));
  check(cuStreamSynchronize(first));
  CUstream second = new_stream();
  check(LAUNCH(wait_for, first, flag));
  check(LAUNCH(fill, second, flag, 9, element_count));
  print_first(flag);
}

// Together they outlast the timeout, and one of them waits longer than that for its turn.
void long_queue() {
  CUstream first = new_stream();
  CUstream second = new_stream();
  CUevent done = nullptr;
  check(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
  check(LAUNCH(linger, second, 0L));
  for (int index = 0; index < 30; ++index) check(LAUNCH(linger, first, 50 * millisecond));
  check(cuEventRecord(done, first));
  check(cuStreamWaitEvent(second, done, 0));
  check(LAUNCH(linger, second, 0L));
  check(cuStreamSynchronize(second));
}

}  // namespace

Scenes healthy_scenes() {
  return {{"forms", launch_forms},
          {"memory", memory_kinds},
          {"table", pointer_table},
          {"handshake", handshake},
          {"long-queue", long_queue}};
}
