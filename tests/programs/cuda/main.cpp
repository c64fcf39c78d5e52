#include <cstdio>
#include <cstdlib>

#include "embedded/kernels.h"
#include "scenes.h"

Gpu gpu;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  std::puts(name);
  std::exit(3);
}

void open_gpu() {
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&gpu.context, 0));
  check(cuCtxSetCurrent(gpu.context));
  check(cuModuleLoadData(&gpu.module, embedded::kernels));
  check(cuModuleGetFunction(&gpu.fill, gpu.module, "_Z4fillPiii"));
  check(cuModuleGetFunction(&gpu.store, gpu.module, "_Z5storeIiEvPT_lS0_"));
  check(cuModuleGetFunction(&gpu.add, gpu.module, "_Z3add3Sum"));
  check(cuModuleGetFunction(&gpu.linger, gpu.module, "_Z6lingerl"));
  check(cuModuleGetFunction(&gpu.wait_for, gpu.module, "wait_for"));
}

CUdeviceptr new_buffer(size_t count) {
  CUdeviceptr buffer = 0;
  // @cuda-buffer
  check(cuMemAlloc(&buffer, count * sizeof(int)));
  return buffer;
}

CUstream new_stream(unsigned flags) {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, flags));
  return stream;
}

void print_first(CUdeviceptr buffer) {
  int first = 0;
  check(cuCtxSynchronize());
  check(cuMemcpyDtoH(&first, buffer, sizeof first));
  std::printf("%d\n", first);
}

int main(int count, char** words) {
  Scenes scenes = fault_scenes();
  scenes.merge(graph_scenes());
  scenes.merge(healthy_scenes());
  const auto scene = count == 2 ? scenes.find(words[1]) : scenes.end();
  if (scene == scenes.end()) return 2;
  open_gpu();
  scene->second();
  return 0;
}
