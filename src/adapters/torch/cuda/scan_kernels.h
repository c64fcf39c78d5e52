// scan.cu on one device, compiled by the NVRTC that comes with torch.
#pragma once

#include "torch/cuda/api.h"

namespace kautopsy::pytorch::cuda {

struct ScanKernels {
  Handle few = nullptr;
  Handle many = nullptr;
  unsigned max_blocks = 0;
};

// Null if they cannot be had, which is said once. The device's context must be current.
const ScanKernels* scan_kernels(int device);

}  // namespace kautopsy::pytorch::cuda
