// Transposes a matrix through shared memory. The barrier between the two halves is missing.
#include <cstdio>

constexpr int size = 64;
constexpr int side = 16;

__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[side][side];
  const int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[(blockIdx.y * side + y) * size + blockIdx.x * side + x];
  out[(blockIdx.x * side + y) * size + blockIdx.y * side + x] = tile[x][y];
}

int main() {
  float *in, *out;
  cudaMallocManaged(&in, size * size * sizeof(float));
  cudaMallocManaged(&out, size * size * sizeof(float));
  for (int index = 0; index < size * size; ++index) in[index] = index;
  transpose<<<dim3(size / side, size / side), dim3(side, side)>>>(in, out);
  cudaDeviceSynchronize();
  printf("out[1] is %g\n", out[1]);
  cudaFree(in);
  cudaFree(out);
}
