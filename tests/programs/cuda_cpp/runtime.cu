// Correct uses of the runtime API. Each checks its own results.
#include "scenes.cuh"

__global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }
__global__ void sum_of(const int* one, const int* other, int* out) { out[threadIdx.x] = one[threadIdx.x] + other[threadIdx.x]; }

__global__ void wait_for_host(volatile int* flag) {
  while (*flag == 0) {
  }
}

struct Streams {
  cudaStream_t one, other;
  cudaEvent_t event;

  Streams() {
    OK(cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    OK(cudaEventCreate(&event));
  }

  void order(cudaStream_t first, cudaStream_t second) const {
    OK(cudaEventRecord(event, first));
    OK(cudaStreamWaitEvent(second, event));
  }
};

SCENE(launches_are_asynchronous) {
  int* flag;
  OK(cudaMallocHost(&flag, sizeof *flag));
  *flag = 0;
  wait_for_host<<<1, 1>>>(flag);
  EXPECT(cudaStreamQuery(nullptr) == cudaErrorNotReady);
  *static_cast<volatile int*>(flag) = 1;
  OK(cudaStreamSynchronize(nullptr));
  OK(cudaFreeHost(flag));
}

SCENE(events_and_the_default_stream_order) {
  const Streams streams;
  cudaStream_t blocking;
  OK(cudaStreamCreate(&blocking));
  Buffer<int> values(32, 0);
  add<<<1, 32>>>(values, 1);
  add<<<1, 32, 0, blocking>>>(values, 2);
  streams.order(blocking, streams.one);
  add<<<1, 32, 0, streams.one>>>(values, 4);
  OK(cudaStreamSynchronize(streams.one));
  add<<<1, 32, 0, streams.other>>>(values, 8);
  int calls = 0;
  OK(cudaLaunchHostFunc(streams.other, [](void* count) { ++*static_cast<int*>(count); }, &calls));
  OK(cudaDeviceSynchronize());
  EXPECT(values.read()[31] == 15 && calls == 1);
}

SCENE(streams_share_an_allocation) {
  const Streams streams;
  Buffer<int> values(64, 0);
  OK(cudaDeviceSynchronize());
  add<<<1, 32, 0, streams.one>>>(values, 1);
  OK(cudaMemsetAsync(values + 32, 0, 32 * sizeof(int), streams.other));
  add<<<1, 32, 0, streams.other>>>(values + 32, 2);
  OK(cudaDeviceSynchronize());
  EXPECT(values.read()[31] == 1 && values.read()[32] == 2);
}

SCENE(graphs) {
  const Streams streams;
  Buffer<int> one(8, 0), other(8, 0), out(8);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaDeviceSynchronize());
  OK(cudaStreamBeginCapture(streams.one, cudaStreamCaptureModeGlobal));
  streams.order(streams.one, streams.other);
  add<<<1, 8, 0, streams.one>>>(one, 1);
  add<<<1, 8, 0, streams.other>>>(other, 10);
  streams.order(streams.other, streams.one);
  sum_of<<<1, 8, 0, streams.one>>>(one, other, out);
  OK(cudaStreamEndCapture(streams.one, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int round = 0; round < 3; ++round) OK(cudaGraphLaunch(executable, nullptr));
  EXPECT(out.read()[7] == 33);
}

SCENE(stream_ordered_allocation) {
  const Streams streams;
  int* values;
  int result = 0;
  OK(cudaMallocAsync(&values, 4 * sizeof(int), streams.one));
  OK(cudaMemsetAsync(values, 0, 4 * sizeof(int), streams.one));
  add<<<1, 4, 0, streams.one>>>(values, 3);
  OK(cudaMemcpyAsync(&result, values + 3, sizeof result, cudaMemcpyDeviceToHost, streams.one));
  streams.order(streams.one, streams.other);
  OK(cudaFreeAsync(values, streams.other));
  OK(cudaStreamSynchronize(streams.other));
  EXPECT(result == 3);
}

SCENE(kinds_of_memory) {
  int *pitched, *managed, *mapped;
  size_t pitch;
  auto host = counting(12);
  OK(cudaMallocPitch(&pitched, &pitch, 4 * sizeof(int), 3));
  OK(cudaMemcpy2D(pitched, pitch, host.data(), 4 * sizeof(int), 4 * sizeof(int), 3, cudaMemcpyHostToDevice));
  OK(cudaMallocManaged(&managed, 4 * sizeof(int)));
  OK(cudaHostRegister(host.data(), 12 * sizeof(int), cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&mapped, host.data(), 0));
  sum_of<<<1, 4>>>(pitched + 2 * pitch / sizeof(int), mapped, managed);
  OK(cudaDeviceSynchronize());
  EXPECT(managed[3] == 11 + 3);
  for (const auto [pointer, type] : {std::pair(pitched, cudaMemoryTypeDevice), {managed, cudaMemoryTypeManaged}, {host.data(), cudaMemoryTypeHost}}) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    EXPECT(attributes.type == type);
  }
  OK(cudaHostUnregister(host.data()));
  OK(cudaFree(managed));
  OK(cudaFree(pitched));
}

SCENE(queries_and_errors) {
  cudaDeviceProp properties;
  OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT(properties.major >= 8 && properties.warpSize == 32);
  int grid = 0, block = 0;
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, add));
  EXPECT(grid >= properties.multiProcessorCount && block >= 32);
  add<<<1, 2000>>>(nullptr, 0);
  EXPECT(cudaPeekAtLastError() != cudaSuccess && cudaGetLastError() != cudaSuccess);
  OK(cudaGetLastError());
  void* pointer;
  EXPECT(cudaMalloc(&pointer, size_t{1} << 50) == cudaErrorMemoryAllocation);
  EXPECT(std::string(cudaGetErrorString(cudaGetLastError())) == "out of memory");
}
