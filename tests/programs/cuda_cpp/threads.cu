// Correct programs whose threads work together. Each checks its own results.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cuda/atomic>
#include <cuda/barrier>

#include "scenes.cuh"

namespace cg = cooperative_groups;

__global__ void warp_operations(unsigned* out) {
  const unsigned lane = threadIdx.x;
  out += 8 * lane;
  out[0] = __shfl_up_sync(~0u, lane, 3, 8);
  out[1] = __shfl_sync(~0u, 1.0 * lane, 17, 16);
  out[2] = __ballot_sync(~0u, lane % 3 == 0);
  out[3] = __match_any_sync(~0u, lane / 4);
  out[4] = __reduce_add_sync(lane < 8 ? 0xff : ~0xffu, lane);
  out[5] = __syncthreads_count(lane > 20) + 100 * __syncthreads_and(lane > 0) + 1000 * __syncthreads_or(lane == 4);
  out[6] = __all_sync(~0u, lane < 32) + 2 * __any_sync(~0u, lane > 32);
  out[7] = lane % 2 == 1 ? cg::coalesced_threads().size() : 0;
}

SCENE(warp_operations) {
  Buffer<unsigned> out(8 * 32);
  warp_operations<<<1, 32>>>(out);
  const auto got = out.read();
  for (unsigned lane = 0; lane < 32; ++lane) {
    EXPECT(std::vector(&got[8 * lane], &got[8 * lane] + 8) ==
           std::vector<unsigned>{lane % 8 < 3 ? lane : lane - 3, (lane & 16) + 1, 0x49249249, 0xfu << (lane & ~3u),
                                 lane < 8 ? 28u : 468u, 1011, 1, lane % 2 * 16});
  }
}

__global__ void leave_early(int* out) {
  __shared__ int values[40];
  if (threadIdx.x >= 40) return;
  values[threadIdx.x] = threadIdx.x;
  if (gridDim.x == 1) __syncthreads();
  out[threadIdx.x] = values[39 - threadIdx.x] + __popc(__ballot_sync(~0u, true));
}

SCENE(exited_threads_are_not_awaited) {
  Buffer<int> out(40);
  leave_early<<<1, 96>>>(out);
  EXPECT(out.read() == table(40, [](int index) { return 39 - index + (index < 32 ? 32 : 8); }));
}

// It waits only for whole blocks. Its threads keep arrays and numbers across barriers, and some leave early.
__global__ void pass_around(long* out, int staying, int rounds) {
  __shared__ int ring[48];
  const int own = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (own >= staying) return;
  int seen[4] = {}, last = own, before = 0;
  const double half = own / 2.0;
  for (int round = 0; round < rounds; ++round) {
    ring[own] = last;
    if (round % 2 == 0) {
      __syncthreads();
    } else {
      cg::this_thread_block().sync();
    }
    before = last;
    last = ring[(own + 1) % staying];
    seen[last % 4] += 1;
    __syncthreads();
  }
  out[blockIdx.x * staying + own] = long(2 * half) + 100 * last + 10000 * before + 1000000L * seen[own % 4];
}

SCENE(values_outlive_barriers) {
  for (const int rounds : {0, 1, 9}) {
    Buffer<long> out(3 * 40);
    pass_around<<<3, dim3(4, 3, 4)>>>(out, 40, rounds);
    EXPECT(out.read() == table(3 * 40, [&](int index) {
             const long own = index % 40, before = rounds == 0 ? 0 : (own + rounds - 1) % 40;
             return own + 100 * ((own + rounds) % 40) + 10000 * before + 1000000L * (rounds / 4);
           }));
  }
}

__global__ void count_under_lock(int* lock, int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  ++*count;
  __threadfence();
  atomicExch(lock, 0);
}

SCENE(lock) {
  Buffer<int> lock(1, 0), count(1, 0);
  count_under_lock<<<5, 40>>>(lock, count);
  EXPECT(count.read()[0] == 200);
}

__global__ void multiply_atomically(int* product, __nv_bfloat16* sum) {
  for (int old = *product, assumed = ~old; old != assumed;) {
    assumed = old;
    old = atomicCAS(product, assumed, assumed * 2);
  }
  atomicAdd(sum, __float2bfloat16(1));
}

SCENE(compare_and_swap) {
  Buffer<int> product(1, 1);
  Buffer<__nv_bfloat16> sum(1, __float2bfloat16(0));
  multiply_atomically<<<3, 4>>>(product, sum);
  EXPECT(product.read()[0] == 4096 && float(sum.read()[0]) == 12);
}

// Each block waits for the one after it, and reads what all later ones have written.
__global__ void chain(int* flags, int* values) {
  using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
  const unsigned block = blockIdx.x;
  while (threadIdx.x == 0 && block + 1 < gridDim.x && Flag(flags[block + 1]).load(cuda::memory_order_acquire) == 0) {
  }
  __syncthreads();
  int sum = 1;
  for (unsigned later = block + 1; later < gridDim.x; ++later) sum += values[later * blockDim.x + (threadIdx.x ^ 33)];
  values[block * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) Flag(flags[block]).store(1, cuda::memory_order_release);
}

SCENE(acquire_and_release) {
  Buffer<int> flags(6, 0), values(6 * 64);
  chain<<<6, 64>>>(flags, values);
  EXPECT(values.read()[0] == 32);
}

// The first warps of the blocks pass the value on through their second, with fences no wider than they need.
__global__ void relay(volatile int* turn, int* value) {
  const int own = 2 * blockIdx.x + threadIdx.x / 32;
  if (threadIdx.x % 32 != 0) return;
  while (*turn != own) {
  }
  own == 2 ? __threadfence() : __threadfence_block();
  if (own != 1) ++*value;
  own == 1 ? __threadfence() : __threadfence_block();
  *turn = own + 1;
}

SCENE(scopes_add_up) {
  Buffer<int> turn(1, 0), value(1, 0);
  relay<<<2, 64>>>(turn, value);
  EXPECT(value.read()[0] == 3);
}

__global__ void last_block_sums(unsigned* tickets, volatile int* parts, int* total) {
  __shared__ bool is_last;
  parts[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(tickets, ~0u) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  for (unsigned block = 0; block < gridDim.x; ++block) atomicAdd_block(total, parts[block * blockDim.x + threadIdx.x]);
  if (threadIdx.x == 0) *tickets = 0;
}

SCENE(last_block) {
  Buffer<unsigned> tickets(1, 0);
  Buffer<int> parts(7 * 64), total(1, 0);
  last_block_sums<<<7, 64>>>(tickets, parts, total);
  EXPECT(total.read()[0] == 7 * 64);
}

__global__ void sum_over_grid(int* parts, int* total) {
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  const cg::grid_group grid = cg::this_grid();
  const int sum = cg::reduce(tile, int(grid.thread_rank()), cg::plus<int>());
  if (tile.thread_rank() == 0) parts[grid.thread_rank() / 16] = sum;
  grid.sync();
  for (unsigned index = 0; grid.thread_rank() == 0 && index < grid.size() / 16; ++index) *total += parts[index];
}

SCENE(cooperative_groups) {
  Buffer<int> parts(16), total(1, 0);
  int* pointers[] = {parts, total};
  void* arguments[] = {&pointers[0], &pointers[1]};
  OK(cudaLaunchCooperativeKernel(sum_over_grid, 4, 64, arguments));
  EXPECT(total.read()[0] == 255 * 256 / 2);
}

__global__ void hand_over_between_warps(int* out) {
  __shared__ int values[32];
  if (threadIdx.x >= 64) return;
  if (threadIdx.x >= 32) {
    values[threadIdx.x - 32] = threadIdx.x;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x] = values[threadIdx.x];
  }
}

SCENE(named_barriers) {
  Buffer<int> out(32);
  hand_over_between_warps<<<1, 128>>>(out);
  EXPECT(out.read()[5] == 37);
}

__global__ void copy_asynchronously(const int* in, int* out) {
  alignas(16) __shared__ int tiles[2][256];
  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  alignas(Barrier) __shared__ char room[sizeof(Barrier)];
  Barrier& barrier = *reinterpret_cast<Barrier*>(room);
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __pipeline_memcpy_async(&tiles[0][4 * threadIdx.x], in + 4 * threadIdx.x, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tiles[1], in + 256, cuda::aligned_size_t<16>(sizeof tiles[1]), barrier);
  barrier.arrive_and_wait();
  out[threadIdx.x] = tiles[0][255 - threadIdx.x] + tiles[1][threadIdx.x];
}

SCENE(asynchronous_copies) {
  Buffer<int> in(counting(512)), out(64);
  copy_asynchronously<<<1, 64>>>(in, out);
  EXPECT(out.read() == std::vector(64, 511));
}

// A is 16 x 16 by rows, and B is 16 x `columns` by columns.
template <class Launch>
void expect_product(int columns, Launch launch) {
  const auto a = table(256, [](int index) { return __float2half(index * 7 % 13 - 6); });
  const auto b = table(256, [](int index) { return __float2half(index * 5 % 11 - 5); });
  Buffer<__half> left(a), right(b);
  Buffer<float> out(16 * columns);
  launch(left.get(), right.get(), out.get());
  EXPECT(out.read() == table(16 * columns, [&](int index) {
           float sum = 1;
           for (int k = 0; k < 16; ++k) sum += float(a[index / columns * 16 + k]) * float(b[index % columns * 16 + k]);
           return sum;
         }));
}

__global__ void with_wmma(const __half* a, const __half* b, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 1.0f);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(out, sum, 16, mem_row_major);
}

SCENE(wmma) {
  expect_product(16, [](__half* a, __half* b, float* out) { with_wmma<<<1, 32>>>(a, b, out); });
}

__global__ void with_mma(const __half* a, const __half* b, float* out) {
  alignas(16) __shared__ __half left[16][16], right[16][8];
  const int lane = threadIdx.x;
  const auto address = [](const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); };
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address(&left[0][0] + 8 * lane)), "l"(a + 8 * lane));
  for (int index = lane; index < 128; index += 32) right[index % 16][index / 16] = b[index];
  asm volatile("cp.async.commit_group;\n cp.async.wait_group 0;" ::: "memory");
  __syncthreads();
  unsigned x[4], y[2];
  float sum[4] = {1, 1, 1, 1};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(address(&left[lane % 16][lane / 16 * 8])));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(y[0]), "=r"(y[1]) : "r"(address(right[lane % 16])));
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int index = 0; index < 4; ++index) out[(lane / 4 + index / 2 * 8) * 8 + lane % 4 * 2 + index % 2] = sum[index];
}

SCENE(mma) {
  expect_product(8, [](__half* a, __half* b, float* out) { with_mma<<<1, 32>>>(a, b, out); });
}
