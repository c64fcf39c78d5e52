// For each line "WORKLOAD SIZE" on standard input, prints the seconds that one launch takes.
// three_kernels.py has the same in OpenCL C.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

constexpr int tile = 16;
constexpr int group = 256;

__global__ void saxpy(const float* x, const float*, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i] + y[i];
}

__global__ void gemm(const float* a, const float* b, float* c, int n) {
  __shared__ float left[tile][tile], right[tile][tile];
  const int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * tile + x, row = blockIdx.y * tile + y;
  float sum = 0;
  for (int start = 0; start < n; start += tile) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < tile; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void reduction(const float* x, const float*, float* sums, int n) {
  __shared__ float parts[group];
  const int own = threadIdx.x, i = blockIdx.x * group + own;
  parts[own] = i < n ? x[i] : 0;
  for (int half = group / 2; half > 0; half /= 2) {
    __syncthreads();
    if (own < half) parts[own] += parts[own + half];
  }
  if (own == 0) sums[blockIdx.x] = parts[0];
}

int main() {
  const std::vector<float> ones(1 << 22, 1);
  float* buffers[3];
  for (float*& buffer : buffers) {
    cudaMalloc(&buffer, ones.size() * sizeof(float));
    cudaMemcpy(buffer, ones.data(), ones.size() * sizeof(float), cudaMemcpyHostToDevice);
  }
  const auto [a, b, c] = buffers;
  std::string name;
  for (int n = 0; std::cin >> name >> n;) {
    const auto start = std::chrono::steady_clock::now();
    if (name == "saxpy") saxpy<<<n / group, group>>>(a, b, c, n);
    if (name == "gemm") gemm<<<dim3(n / tile, n / tile), dim3(tile, tile)>>>(a, b, c, n);
    if (name == "reduction") reduction<<<n / group, group>>>(a, b, c, n);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << std::endl;
  }
  return cudaDeviceReset();
}
