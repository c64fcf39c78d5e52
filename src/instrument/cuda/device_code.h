// Compiles a unit's device half to functions for the host, with the records that describe them.
#pragma once

#include <llvm/ADT/StringSet.h>

#include "instrument/cuda/emitter.h"

namespace kautopsy::instrument::cuda {

// Ends the names of what the device half defines, since the host half may have the same.
constexpr StringRef device_suffix = ".device";
// Starts the name of a declaration that stands for the host's stub of a kernel.
constexpr StringRef stub_prefix = "kautopsy.stub.";

// Throws a Refusal.
void compile_for_host(llvm::Module& device, const llvm::StringSet<>& launched, bool is_relocatable,
                      std::vector<std::string> system_folders);

}  // namespace kautopsy::instrument::cuda
