// What the scenes share. They use only the driver's API, so they run on the stand-in and on a GPU alike.
#pragma once

#include <cuda.h>

#include <array>
#include <map>
#include <string>

using Scenes = std::map<std::string, void (*)()>;
Scenes fault_scenes();
Scenes graph_scenes();
Scenes healthy_scenes();

constexpr int element_count = 256;
constexpr long far_away = 1L << 40;
constexpr long millisecond = 1'000'000;

struct Sum {
  long term;
  CUdeviceptr to;
  CUdeviceptr from;
  CUdeviceptr unused;
};

struct Gpu {
  CUcontext context;
  CUmodule module;
  CUfunction fill;
  CUfunction store;
  CUfunction add;
  CUfunction linger;
  CUfunction wait_for;
};
extern Gpu gpu;
void open_gpu();

// Ends the program with status 3, as a careful program does.
void check(CUresult result);

CUdeviceptr new_buffer(size_t count = element_count);
CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
void print_first(CUdeviceptr buffer);

template <class... Arguments>
struct Parameters {
  explicit Parameters(Arguments&... arguments) : pointers{&arguments...} {}
  std::array<void*, sizeof...(Arguments)> pointers;
};

// A macro, so that the launch's line is the scene's.
#define LAUNCH(kernel, stream, ...)                                                                        \
  [&](auto... values) {                                                                                    \
    return cuLaunchKernel(gpu.kernel, 4, 1, 1, 64, 1, 1, 0, stream, Parameters(values...).pointers.data(), \
                          nullptr);                                                                        \
  }(__VA_ARGS__)
