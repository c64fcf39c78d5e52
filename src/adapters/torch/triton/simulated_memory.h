// The storages of the "cuda" tensors under --simulate, and which of their bytes have been written.
#pragma once

#include "probe/task.h"
#include "simulator/launch.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

// Its `definedness` is null if all of it is defined, or if it is no simulated storage.
simulator::Storage simulated_storage(const abi::Tensor& tensor);
std::vector<simulator::Storage> all_simulated_storages();

// Null if it is not known where it was allocated.
probe::Ref<Allocation> allocation_at(const char* storage);

// After a launch that may have written to it. `writer` is asked only if some of it is still undefined, and
// may give null.
void note_kernel_write(const simulator::Storage& storage, const std::string& argument,
                       const std::function<probe::TaskRef()>& writer);

// These two surround an operator of PyTorch's. The first reports the elements that a kernel has left
// undefined, if the operator computes with them or takes them to the host.
void judge_reads(const abi::Call& call, ToolSet tools);
void note_writes(const abi::Call& call);

}  // namespace kautopsy::pytorch
