// The storages of the "cuda" tensors under --simulate, and which of their bytes have been written.
#pragma once

#include "probe/task.h"
#include "simulator/launch.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

// Its `definedness` is null if all of it is defined, or if it is no simulated storage.
simulator::Storage simulated_storage(const abi::Tensor& tensor);
bool is_simulated(const abi::Tensor& tensor);
std::vector<simulator::Storage> all_simulated_storages();

// Null if it is not known where it was allocated.
probe::Ref<Allocation> allocation_at(const char* storage);

// After a launch that may have written to it. `writer` is asked only if some of it is still undefined, and
// may give null.
void note_kernel_write(const simulator::Storage& storage, const std::string& argument,
                       const std::function<probe::TaskRef()>& writer);

// After an operator of PyTorch's. It notes what that has written, and reports the elements that a kernel has
// left undefined, unless the operator only copies them or chooses among them.
void follow_operator(const abi::Call& call, ToolSet tools);

}  // namespace kautopsy::pytorch
