// What the simulator and the inspections need to know of a kernel before it runs.
#pragma once

#include <llvm/ADT/SetVector.h>

#include "instrument/cuda/front_end.h"

namespace kautopsy::instrument::cuda {

struct FunctionFacts {
  uint64_t flags = 0;  // a KernelCode's
  uint64_t local_size = 0;
  llvm::SetVector<llvm::GlobalVariable*> shared;
};

bool is_shared(const llvm::GlobalVariable& variable);

// The offset of the kernel's parameter that the value is.
std::optional<uint64_t> parameter_offset(const Value* value);

FunctionFacts facts_of(llvm::Function& function);

// The words of its ParameterCodes.
std::vector<Constant*> describe_parameters(const KernelEntry& kernel, const FunctionFacts& known,
                                           SourceFacts& facts);

}  // namespace kautopsy::instrument::cuda
