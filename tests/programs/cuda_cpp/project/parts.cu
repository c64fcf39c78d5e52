__device__ int step = STEP;

__device__ int neighbours_value(const int* values) {
  __shared__ int staged[8];
  // @cuda_other_unit
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  return staged[(threadIdx.x + 1) % blockDim.x];
}
