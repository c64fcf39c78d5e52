// Turns the arguments of a call, or of a graph's node, into a task.
#pragma once

#include <array>

#include "cuda/allocations.h"

namespace kautopsy::cuda {

struct KernelCall {
  CUfunction function;  // which may be a CUkernel
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_size;
  void** parameters;
  void** extra;
};

void describe_launch(const KernelCall& call, probe::LiveTask& task, Regions* reached = nullptr);

// An address of 0 is a side that it does not have, or that is not known.
struct TransferCall {
  const char* name;
  uint64_t destination = 0;
  uint64_t source = 0;
  uint64_t size = 0;
};

// Of where a copy of rows or slices begins.
TransferCall transfer_of(const CUDA_MEMCPY3D& copy);

void describe_transfer(const TransferCall& call, probe::LiveTask& task, Regions* reached = nullptr);

// Fills in the operator that is running and its line, or else the caller's stack.
void describe_origin(probe::LiveTask& task);

// The driver may use their handles for others from now on.
void forget_kernels();

}  // namespace kautopsy::cuda
