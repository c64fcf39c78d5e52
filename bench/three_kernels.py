"""The kernels of three_kernels.cu in OpenCL C, with the same input and output."""

import sys
import time

import numpy as np
import pyopencl as cl

SOURCE = """
#define ARGUMENTS global const float* a, global const float* b, global float* c, int n

kernel void saxpy(ARGUMENTS) {
  const int i = get_global_id(0);
  if (i < n) c[i] = 2 * a[i] + c[i];
}

kernel void gemm(ARGUMENTS) {
  local float left[16][16], right[16][16];
  const int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = sum;
}

kernel void reduction(ARGUMENTS) {
  local float parts[256];
  const int own = get_local_id(0), i = get_global_id(0);
  parts[own] = i < n ? a[i] : 0;
  for (int step = 128; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < step) parts[own] += parts[own + step];
  }
  if (own == 0) c[get_group_id(0)] = parts[0];
}
"""


def main() -> None:
    context = cl.Context(cl.get_platforms()[0].get_devices())
    queue = cl.CommandQueue(context)
    kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}
    ones = np.ones(int(sys.argv[1]), np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=ones) for _ in range(3)]
    for line in sys.stdin:
        name, size = line.split()[0], int(line.split()[1])
        shape = ((size, size), (16, 16)) if name == "gemm" else ((size,), (256,))
        start = time.perf_counter()
        kernels[name](queue, *shape, *buffers, np.int32(size))
        queue.finish()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
