// SPIR-V to one LLVM module for SPIR, without debug information. Khronos's translator does it as a program of
// its own, since its library fits just one release of LLVM, while LLVM reads the bitcode of all earlier ones.
#pragma once

#include <span>

#include "instrument/front/clang_compiler.h"

namespace kautopsy::instrument {

// `search_path` lists the folders in which the translator may be, as PATH does.
Compiled translate_spirv(llvm::LLVMContext& context, std::span<const store::SourceUnit> units,
                         std::string_view search_path);

// For a kernel of such a module: what the parameter holds or points to. Null if that is not known.
llvm::Type* spirv_element_type(const llvm::Argument& parameter);

}  // namespace kautopsy::instrument
