// Each scene has one planted bug.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cassert>

#include "scenes.cuh"

// Defines a kernel, and a scene that launches it on 64 zeros and 64 unwritten numbers.
#define KERNEL(name, blocks, threads)                \
  __global__ void name(int* data, float* fresh);     \
  SCENE(name) {                                      \
    const Buffer<int> data(64, 0);                   \
    const Buffer<float> fresh(64);                   \
    name<<<blocks, threads, 16>>>(data, fresh);      \
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize())); \
  }                                                  \
  __global__ void name(int* data, float* fresh)

KERNEL(overrun, 2, 33) {
  // @cuda_overrun
  data[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

KERNEL(overrun_into_another_allocation, 1, 1) {
  // @cuda_overrun_into_another_allocation
  data[reinterpret_cast<int*>(fresh) - data] = 1;
}

KERNEL(shared_overrun, 1, 9) {
  __shared__ int tile[8];
  // @cuda_shared_overrun
  tile[threadIdx.x] = 1;
}

KERNEL(dynamic_shared_overrun, 1, 5) {
  extern __shared__ int room[];
  // @cuda_dynamic_shared_overrun
  room[threadIdx.x] = 1;
}

KERNEL(local_overrun, 1, 5) {
  int own[4] = {};
  // @cuda_local_overrun
  data[threadIdx.x] = own[threadIdx.x];
}

KERNEL(misaligned, 1, 1) {
  // @cuda_misaligned
  reinterpret_cast<int4*>(data + 1)[0] = int4{1, 2, 3, 4};
}

KERNEL(misaligned_shared, 1, 2) {
  __shared__ int tile[2][5];
  // @cuda_misaligned_shared
  *reinterpret_cast<int4*>(&tile[threadIdx.x][0]) = *reinterpret_cast<int4*>(data);
}

KERNEL(wild_pointer, 1, 1) {
  // @cuda_wild_pointer
  *reinterpret_cast<int*>(size_t(data[0]) + 0x87654320) = 1;
}

KERNEL(heap_after_free, 1, 1) {
  int* own = static_cast<int*>(malloc(4));
  free(own);
  // @cuda_heap_after_free
  *own = 1;
}

KERNEL(race_in_warp, 1, 32) {
  __shared__ int tile[32];
  tile[threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 1);
  __any_sync(~0u, true);
  // @cuda_race_in_warp
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

KERNEL(race_outside_mask, 1, 32) {
  __shared__ int tile[32];
  tile[threadIdx.x] = 1;
  __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
  // @cuda_race_outside_mask
  data[threadIdx.x] = tile[threadIdx.x ^ 16];
}

KERNEL(race_between_warps, 1, 64) {
  if (threadIdx.x == 0) data[0] = 1;
  __syncwarp();
  // @cuda_race_between_warps
  fresh[threadIdx.x] = data[0];
}

// The accesses before the bad one are good, and come from the same line.
KERNEL(race_on_half_of_a_long, 1, 8) {
  if (threadIdx.x == 0) data[2 * 5 + 1] = 1;
  // @cuda_race_on_half_of_a_long
  fresh[threadIdx.x] = reinterpret_cast<long*>(data)[threadIdx.x];
}

KERNEL(race_between_blocks, 2, 1) {
  if (blockIdx.x == 0) atomicAdd(data, 1);
  __syncthreads();
  // @cuda_race_between_blocks
  if (blockIdx.x == 1) fresh[0] = data[0];
}

KERNEL(narrow_atomic, 2, 1) {
  // @cuda_narrow_atomic
  atomicAdd_block(data, 1);
}

template <class Release, class Acquire>
__device__ void hand_over(int* data, Release release, Acquire acquire) {
  if (blockIdx.x == 1) {
    data[1] = 1;
    release();
    atomicExch(data, 1);
    return;
  }
  while (atomicAdd(data, 0) == 0) {
  }
  acquire();
  // @cuda_hand_over
  data[2] = data[1];
}

KERNEL(narrow_fence, 2, 1) {
  hand_over(data, [] { __threadfence_block(); }, [] { __threadfence(); });
}

KERNEL(no_release, 2, 1) {
  hand_over(data, [] {}, [] { __threadfence(); });
}

KERNEL(no_acquire, 2, 1) {
  hand_over(data, [] { __threadfence(); }, [] {});
}

KERNEL(equal_writes, 2, 1) {
  // @cuda_equal_writes
  data[0] = 1;
}

KERNEL(lockstep, 1, 32) {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = 1;
  // @cuda_lockstep
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void scan_in_step(int* sums) {
  __shared__ volatile int tile[2][64];
  volatile int* own = &tile[threadIdx.x / 32][32 + threadIdx.x % 32];
  own[-32] = 0;
  *own = threadIdx.x % 32 % 5 == 0;
  for (int step = 1; step < 32; step *= 2) *own += own[-step];
  sums[threadIdx.x] = *own;
}

SCENE(scan_in_step) {
  const Buffer<int> sums(64);
  scan_in_step<<<1, 64>>>(sums);
  for (const int sum : sums.read()) printf("%d ", sum);
}

KERNEL(volatile_without_barrier, 1, 64) {
  __shared__ volatile float tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = 1;
  // @cuda_volatile_without_barrier
  fresh[threadIdx.x] = tile[threadIdx.x ^ 32];
}

KERNEL(volatile_count, 2, 1) {
  // @cuda_volatile_count
  *static_cast<volatile int*>(data) += 1;
}

KERNEL(volatile_reset, 2, 1) {
  if (blockIdx.x == 0) atomicAdd(data, 1);
  // @cuda_volatile_reset
  if (blockIdx.x == 1) *static_cast<volatile int*>(data) = 0;
}

KERNEL(atomic_overflow, 1, 2) {
  if (threadIdx.x == 0) fresh[0] = 0;
  __syncthreads();
  // @cuda_atomic_overflow
  atomicAdd(fresh, 3e38f);
}

KERNEL(unawaited_copy, 1, 1) {
  __shared__ int tile[1];
  __pipeline_memcpy_async(tile, data, 4);
  __pipeline_commit();
  // @cuda_unawaited_copy
  fresh[0] = tile[0];
  __pipeline_wait_prior(0);
}

KERNEL(barrier_in_branches, 1, 64) {
  if (threadIdx.x < 32) {
    // @cuda_barrier_in_branches
    __syncthreads();
  } else {
    __syncthreads();
  }
}

KERNEL(absent_lanes, 1, 32) {
  // @cuda_absent_lanes
  if (threadIdx.x < 20) data[threadIdx.x] = __shfl_sync(~0u, threadIdx.x, 0);
  __syncthreads();
}

KERNEL(unnamed_lane, 1, 17) {
  // @cuda_unnamed_lane
  __syncwarp(0xffff);
}

KERNEL(loop_left_early, 1, 64) {
  // @cuda_loop_left_early
  for (int index = threadIdx.x; index < 100; index += 64) __syncthreads();
}

KERNEL(barrier_gone_round, 1, 64) {
  // @cuda_barrier_gone_round
  if (threadIdx.x < 40) __syncthreads();
  data[threadIdx.x] = 1;
}

KERNEL(unwritten_global, 1, 1) {
  // @cuda_unwritten_global
  if (fresh[3] > 0) data[0] = 1;
}

KERNEL(unwritten_half_of_a_double, 1, 8) {
  fresh[2 * threadIdx.x] = 1;
  if (threadIdx.x != 5) fresh[2 * threadIdx.x + 1] = 1;
  // @cuda_unwritten_half_of_a_double
  if (reinterpret_cast<double*>(fresh)[threadIdx.x] > 0) data[threadIdx.x] = 1;
}

KERNEL(unset_variable, 1, 1) {
  int index;
  if (data[0] != 0) index = 1;
  // @cuda_unset_variable
  data[index % 2] = 1;
}

KERNEL(shuffle_from_exited_lane, 1, 20) {
  // @cuda_shuffle_from_exited_lane
  data[threadIdx.x] = 1 + __shfl_down_sync(0xfffff, 1, 16);
}

KERNEL(zero_by_zero, 1, 1) {
  __shared__ float mean;
  // @cuda_zero_by_zero
  mean = data[0] / float(data[1]);
  const float discarded = 1.0f / data[2];
  fresh[0] = mean + fminf(discarded, 1);
}

KERNEL(half_overflow, 1, 1) {
  // @cuda_half_overflow
  fresh[0] = __hmul(__float2half(300 + data[0]), __float2half(300));
}

KERNEL(assertion, 1, 4) {
  // @cuda_assertion
  assert(threadIdx.x != 2);
}

__device__ int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) ^ descend(depth + 2); }

KERNEL(endless_recursion, 1, 1) { data[0] = descend(data[0]); }

KERNEL(endless_wait, 1, 1) {
  data[64] = 1;
  while (atomicAdd(data, 0) == 0) {
  }
}

__global__ void increment(int* values) {
  // @cuda_increment
  ++values[threadIdx.x];
}

cudaStream_t new_stream() {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

SCENE(race_between_streams) {
  const Buffer<int> values(4, 0);
  increment<<<1, 4, 0, new_stream()>>>(values);
  increment<<<1, 4, 0, new_stream()>>>(values);
}

SCENE(race_with_earlier_fill) {
  const Buffer<int> values(4);
  OK(cudaMemset(values, 0, 4 * sizeof(int)));
  increment<<<1, 4, 0, new_stream()>>>(values);
}

SCENE(race_with_later_copy) {
  const Buffer<int> values(4, 0);
  increment<<<1, 4, 0, new_stream()>>>(values);
  values.read();
}

SCENE(race_in_graph) {
  const Buffer<int> values(4, 0);
  int* pointer = values;
  void* arguments[] = {&pointer};
  const cudaKernelNodeParams launch{reinterpret_cast<void*>(increment), 1, 4, 0, arguments};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  OK(cudaGraphCreate(&graph, 0));
  for (int branch = 0; branch < 2; ++branch) OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, nullptr));
}

SCENE(use_after_free) {
  int* values = Buffer<int>(4, 0);
  increment<<<1, 4>>>(values);
}

SCENE(free_on_another_stream) {
  int* values;
  OK(cudaMallocAsync(&values, 4 * sizeof(int), nullptr));
  OK(cudaMemset(values, 0, 4 * sizeof(int)));
  increment<<<1, 4>>>(values);
  OK(cudaFreeAsync(values, new_stream()));
}

SCENE(pageable_pointer) {
  std::vector<int> values(4);
  increment<<<1, 4>>>(values.data());
  cudaDeviceSynchronize();
}

SCENE(double_free) {
  const Buffer<int> values(4);
  cudaFree(values);
}

SCENE(leak) {
  void* values;
  OK(cudaMalloc(&values, 100));
}

SCENE(unwritten_readback) { Buffer<int>(100).read(); }

__global__ void copy(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }

SCENE(copied_garbage) {
  const Buffer<int> in(8), out(8, 0);
  copy<<<1, 8>>>(in, out);
  out.read();
}

SCENE(transfer_overrun) { cudaMemset(Buffer<int>(4), 0, 17); }

SCENE(host_touches_device_memory) {
  const Buffer<int> values(4, 0);
  // @cuda_host_touches_device_memory
  printf("%d\n", values[0]);
}

__global__ void scale(const float* in, float* out, float factor) { out[threadIdx.x] = in[threadIdx.x] * factor; }

SCENE(pipeline) {
  const char* factor = getenv("FACTOR");
  const Buffer<float> first(8, 2), second(8), third(8);
  scale<<<1, 8>>>(first, second, 3);
  // @cuda_pipeline
  scale<<<1, 8>>>(second, third, factor != nullptr ? atof(factor) : 1);
  scale<<<1, 8>>>(third, first, 5);
}
