extern __device__ int step;
__device__ int neighbours_value(const int* values);

static __constant__ int factor;

static __global__ void rotate(int* values) {
  const int value = neighbours_value(values);
  if (threadIdx.x < 4) values[threadIdx.x] = value * factor + step;
}

void launch_rotation(int* values, int count) {
  const int one = 1;
  cudaMemcpyToSymbol(factor, &one, sizeof one);
  rotate<<<1, count>>>(values);
}
