// A program of nvcc's, with the static runtime. Its argument chooses the scene.
#include <cublas_v2.h>

#include <cassert>
#include <cstdio>
#include <string>

namespace model {

template <class T>
__global__ void scale(T* values, long stride, T factor) {
  values[threadIdx.x * stride] *= factor;
}

}  // namespace model

__global__ void count_up(float* values) { values[threadIdx.x] = threadIdx.x; }

__global__ void insist(int limit) { assert(threadIdx.x < limit && "too many threads"); }

static int finish(const float* values) {
  float second = 0;
  const cudaError_t error = cudaMemcpy(&second, values + 1, sizeof second, cudaMemcpyDeviceToHost);
  std::printf("%g, %s\n", second, cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 3;
}

int main(int, char** words) {
  const std::string scene = words[1];
  if (scene == "reset") {
    insist<<<1, 1>>>(1);
    cudaDeviceReset();
  }
  float* values = nullptr;
  cudaMalloc(&values, 3 * 64 * 64 * sizeof(float));
  cudaMemset(values, 0, 3 * 64 * 64 * sizeof(float));
  count_up<<<1, 64>>>(values);
  if (scene == "blas") {
    cublasHandle_t blas = nullptr;
    const float one = 1;
    cublasCreate(&blas);
    cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 64, 64, 64, &one, values, 64, values + 4096, 64, &one,
                values + 8192, 64);
    // @nvcc-blas
    cublasSaxpy(blas, 64, &one, values, 1, values + 4096, 1 << 30);
  }
  if (scene == "assert") insist<<<1, 2>>>(1);
  const long stride = scene == "fault" || scene == "reset" ? 1L << 36 : 1;
  // @nvcc-fault
  model::scale<<<1, 64>>>(values, stride, 2.5F);
  for (int again = 0; again < 50; ++again) model::scale<<<1, 64>>>(values, 1, 1.0F);
  return finish(values);
}
