// Correct programs. Each checks its own results.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cmath>

#include "scenes.cuh"

template <class F>
__global__ void for_each(int count, F visit) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) visit(index);
}

// Compares a function's results on the device with those on the host.
template <class F>
void expect_same(int count, F function) {
  using T = decltype(function(0));
  Buffer<T> out(count);
  for_each<<<(count + 63) / 64, 64>>>(count, [=, data = out.get()] __device__(int index) { data[index] = function(index); });
  EXPECT(out.read() == table(count, function));
}

__host__ __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct Shape {
  __host__ __device__ virtual int sides() const = 0;
};
struct Triangle : Shape {
  __host__ __device__ int sides() const override { return 3; }
};
struct Square : Shape {
  __host__ __device__ int sides() const override { return 4; }
};

struct Calls {
  __host__ __device__ int operator()(int index) const {
    Triangle triangle;
    Square square;
    const Shape* shapes[] = {&triangle, &square};
    return fibonacci(index % 12) * shapes[index % 2]->sides();
  }
};

SCENE(calls) { expect_same(100, Calls()); }

struct Packed {
  unsigned low : 3, high : 9;
  char letter;
  double wide;
};

__global__ void pack(Packed* out) {
  Packed own;
  own.low = threadIdx.x;
  own.letter = 'a';
  own.wide = own.low + 0.5;
  if (own.low < 8) out[threadIdx.x] = own;
}

SCENE(padding_and_bit_fields) {
  Buffer<Packed> out(8);
  pack<<<1, 8>>>(out);
  EXPECT(out.read()[5].wide == 5.5);
}

__device__ int counter = 40;
__device__ int* to_counter = &counter;
__constant__ float weights[4];
__managed__ int managed = 5;

__global__ void use_variables() {
  atomicAdd(to_counter, int(weights[threadIdx.x]));
  atomicAdd(&managed, 1);
}

SCENE(variables) {
  const float given[] = {0, 1, 1, 0};
  EXPECT(managed == 5);
  managed = 10;
  OK(cudaMemcpyToSymbol(weights, given, sizeof given));
  use_variables<<<1, 4>>>();
  int result = 0;
  OK(cudaMemcpyFromSymbol(&result, counter, sizeof result));
  EXPECT(result == 42 && managed == 14);
}

struct Span {
  const int* begin;
  const int* end;
};

__global__ void sum_spans(const Span* spans, const int* one_based, int* sums) {
  int sum = one_based[1] + spans[threadIdx.x].end[-1];
  for (const int* at = spans[threadIdx.x].begin; at != spans[threadIdx.x].end; ++at) sum += *at;
  sums[threadIdx.x] = sum;
}

SCENE(pointers_in_memory) {
  Buffer<int> first(counting(4)), second(counting(10)), sums(2);
  Buffer<Span> spans({{first, first + 4}, {second + 8, second + 10}});
  sum_spans<<<1, 2>>>(spans, second - 1, sums);
  EXPECT(sums.read() == std::vector{9, 26});
}

__global__ void reverse(int* values) {
  extern __shared__ int staged[];
  const int index = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  staged[index] = values[index];
  __syncthreads();
  values[index] = staged[blockDim.x * blockDim.y * blockDim.z - 1 - index];
}

SCENE(dynamic_shared_memory) {
  Buffer<int> values(counting(105));
  reverse<<<1, dim3(7, 5, 3), 105 * sizeof(int)>>>(values);
  EXPECT(values.read() == table(105, [](int index) { return 104 - index; }));
}

__global__ void use_heap(int* out) {
  int* own = new int[threadIdx.x + 1];
  own[threadIdx.x] = 7;
  out[threadIdx.x] = own[threadIdx.x];
  delete[] own;
}

SCENE(heap) {
  Buffer<int> out(3);
  use_heap<<<1, 3>>>(out);
  EXPECT(out.read() == std::vector{7, 7, 7});
}

__global__ void with_cache_hints(const int* in, int* out) { __stcs(out, __ldca(in) + __ldg(in) + int(__tanhf(0))); }

SCENE(what_nvcc_always_declares) {
  Buffer<int> in(1, 4), out(1);
  with_cache_hints<<<1, 1>>>(in, out);
  assert(!isnan(1.0f) && time(nullptr) > 0);
  EXPECT(max(out.read()[0], 1) == 8);
}

__global__ void greet() { printf("%s %5.2f %lld %#x %c%%\n", "hello", 2.5f, -(1LL << 40), 255u, 'k'); }

SCENE(printing) { greet<<<1, 1>>>(); }

__global__ void narrow_numbers(float x, float* out) {
  const __half2 pair = __floats2half2_rn(x, -x);
  *out++ = __high2float(__hfma2(pair, pair, pair));
  *out++ = __half2float(__float2half_rd(x / 9));
  *out++ = __half2float(__float2half_ru(x / 9));
  *out++ = __half2float(hexp(__float2half(x)));
  *out++ = __half2int_rn(__float2half(x - 0.5f));
  *out++ = __hlt(pair.y, pair.x);
  *out++ = __bfloat162float(__float2bfloat16(x / 9));
  *out++ = __low2float(__hmul2(__float2bfloat162_rn(x), __float2bfloat162_rn(1.5f)));
  *out++ = __half2float(__hmax(pair.x, pair.y) / __float2half(4));
}

SCENE(half_and_bfloat16) {
  Buffer<float> out(9);
  narrow_numbers<<<1, 1>>>(3, out);
  EXPECT(out.read() == std::vector<float>{6, 0.333251953125, 0.33349609375, 20.078125, 2, 1, 0.333984375, 4.5, 0.75});
}

__global__ void mathematics(float x, double* out) {
  float sine, cosine;
  int exponent;
  sincosf(x, &sine, &cosine);
  for (const double value : {double(sine), double(cosine), double(erff(x)), double(rsqrtf(x)), lgamma(double(x)), double(powf(x, 2.5f)),
                             double(frexpf(x * 16, &exponent)), double(__expf(x)), atan2(1.0, double(x)), double(__float2int_ru(x)),
                             double(erfinvf(erff(x))), double(__saturatef(x * 2))})
    *out++ = value;
}

SCENE(mathematics) {
  Buffer<double> out(12);
  const double x = 0.75;
  mathematics<<<1, 1>>>(x, out);
  const std::vector expected{sin(x), cos(x), erf(x), 1 / sqrt(x), lgamma(x), pow(x, 2.5), x, exp(x), atan2(1, x), 1.0, x, 1.0};
  const auto got = out.read();
  for (size_t index = 0; index < got.size(); ++index) EXPECT(fabs(got[index] - expected[index]) < 1e-5);
}

__global__ void bits(unsigned x, unsigned width, float huge, unsigned* out) {
  *out++ = __byte_perm(x, 0, 0x0123);
  *out++ = __funnelshift_l(x, x, 8);
  *out++ = __umulhi(x, 256) + __popc(x) + __clz(x) + __ffs(x);
  *out++ = (1u << width) - 1;
  *out++ = int(huge);
  *out++ = __dp4a(x, 0x01010101u, 0u);
  *out++ = __fns(x, 0, 2);
  asm("bfe.u32 %0, %1, 8, 12;" : "=r"(*out++) : "r"(x));
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(*out++) : "r"(x), "r"(0xff00), "r"(1), "n"((0xf0 & 0xcc) | 0xaa));
  asm("{ .reg .pred p; .reg .u32 t<2>;\n mov.u32 t0, 0; mov.u32 t1, %1; // counts down\n"
      "again: add.u32 t0, t0, t1; sub.u32 t1, t1, 1; setp.ne.u32 p, t1, 0; @p bra again;\n mov.u32 %0, t0; }"
      : "=r"(*out++)
      : "r"(width));
  asm("{ .reg .u32 low; add.cc.u32 low, %1, 0xffffffff; addc.u32 %0, 5, 0; }" : "=r"(*out++) : "r"(x));
}

SCENE(bits_and_inline_ptx) {
  Buffer<unsigned> out(11);
  bits<<<1, 1>>>(0x12345678, 32, 1e20f, out);
  EXPECT(out.read() == std::vector<unsigned>{0x78563412, 0x34567812, 0x12 + 13 + 3 + 4, 0xffffffff, 0x7fffffff,
                                             0x12 + 0x34 + 0x56 + 0x78, 4, 0x456, 0x5601, 528, 6});
}
