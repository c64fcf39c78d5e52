// A compiled Triton kernel. Its launches are recorded as operators' calls are.
#pragma once

#include "probe/nonfinite.h"
#include "simulator/launch.h"
#include "torch/facts.h"

namespace kautopsy::pytorch {

// A launch's arguments are the kernel's parameters, then its constants, and last the three sizes of its grid.
struct TritonKernel {
  std::string ir;
  std::unique_ptr<const simulator::Executable> executable;  // null if it cannot be simulated
  std::string problem;                                      // what it has then
};

// Whether it is an operator that is written in Python, and is passed over so that its kernels can be checked.
bool may_launch_kernels(const Facts& facts);

// The pointers that a launch is given as numbers.
std::vector<abi::Scalar> bare_pointers_in(const abi::Call& launch);
// It has such pointers, or makes some.
bool reaches_beyond_its_tensors(const abi::Call& launch);

// Tells the judge of NaNs what the kernel's code can store without computing it.
void explain_stores(const Facts& facts, std::vector<probe::Operand>& operands);

}  // namespace kautopsy::pytorch
