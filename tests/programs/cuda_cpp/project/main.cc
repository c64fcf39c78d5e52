#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

void launch_rotation(int* values, int count);

int main(int, char** argv) {
  int host[] = {10, 20, 30, 40};
  int* values;
  cudaMalloc(&values, sizeof host);
  cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
  launch_rotation(values, atoi(argv[1]));
  cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[3]);
  return cudaFree(values);
}
