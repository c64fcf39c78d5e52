// Turns what Clang makes of CUDA C++ into functions that use only the Emitter's operations.
#pragma once

#include <llvm/ADT/StringSet.h>

#include "instrument/cuda/source_facts.h"

namespace kautopsy::instrument::cuda {

constexpr StringRef entry_suffix = ".entry";

struct KernelParameter {
  const llvm::DIVariable* variable = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct KernelEntry {
  std::string symbol;
  llvm::Function* function = nullptr;  // takes a pointer to the arguments
  std::vector<KernelParameter> parameters;
  uint64_t max_threads = 0;
};

// Only calls that recurse, are indirect or leave the unit stay calls. Kernels that the host does not name
// are dropped. Throws a Refusal that starts with its place.
std::vector<KernelEntry> lower_cuda(llvm::Module& module, SourceFacts& facts,
                                    const llvm::StringSet<>& launched, bool is_relocatable);

[[noreturn]] void refuse_at(SourceFacts& facts, const llvm::Instruction& place, const llvm::Twine& what);

}  // namespace kautopsy::instrument::cuda
