extern __device__ int step;
__device__ int neighbours_value(const int* values);

static __global__ void rotate(int* values) {
  const int value = neighbours_value(values);
  if (threadIdx.x < 4) values[threadIdx.x] = value + step;
}

void launch_rotation(int* values, int count) { rotate<<<1, count>>>(values); }
