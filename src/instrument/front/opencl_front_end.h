// OpenCL C to one LLVM module for SPIR: unoptimised, with debug information, and with IEEE arithmetic
// whatever the build's options allow.
#pragma once

#include <llvm/IR/DebugInfoMetadata.h>

#include <span>

#include "instrument/front/clang_compiler.h"

namespace kautopsy::instrument {

// `macros` are the driver's answers to what an earlier result assumed.
Compiled compile_opencl(llvm::LLVMContext& context, std::span<const store::SourceUnit> units,
                        const store::CompilerTraits& traits, std::span<const store::DriverMacro> macros = {});

// Returns the linker's error, if there is one.
std::string link_into(llvm::Module& whole, std::unique_ptr<llvm::Module> part);

// For the debug information of such a module: which unit a function is from, and a file as in a SourcePlace.
uint32_t unit_of(const llvm::DISubprogram& function);
std::string source_file_name(llvm::StringRef path);

// Those under which the driver compiles a twin as it compiled the original.
std::string twin_options(std::span<const store::SourceUnit> units, std::string_view link_options);

// So that the driver may not assume that there is no NaN or infinity.
std::string without_finite_math(std::string_view options);

}  // namespace kautopsy::instrument
