#pragma once

#include <llvm/IR/Function.h>

#include <string>

namespace kautopsy::instrument {

// On a variable that stays where the original's program has it. See Twin::variables.
constexpr llvm::StringLiteral shared_variable_note = "kautopsy.shared";

constexpr const char* emitted_kernel_name = "kautopsy_twin";

// A program in OpenCL C with just this kernel, which must call nothing but built-ins. Nothing of the user's
// text is in it but the strings for printf and the names of shared variables. Throws Unsupported.
std::string emit_opencl(llvm::Function& kernel);

}  // namespace kautopsy::instrument
