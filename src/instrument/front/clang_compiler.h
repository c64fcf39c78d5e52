// Runs Clang in this process, for any language. Only this unit includes Clang's headers.
#pragma once

#include <llvm/IR/Module.h>

#include <memory>
#include <string>
#include <vector>

#include "store/twin_schema.h"

namespace kautopsy::instrument {

// It is on no disk: run_clang() has Clang's headers for OpenCL C there.
constexpr const char* system_header_folder = "/kautopsy-system";

struct Compiled {
  std::unique_ptr<llvm::Module> module;
  std::string error;              // the first, if there is no module
  bool read_other_files = false;  // than those given, and Clang's own headers
  // The macros that the source tests, and does not define itself.
  std::vector<store::DriverMacro> assumed;
};

// `arguments` are those of `clang -cc1`. `files` have absolute paths, and hide the disk's.
Compiled run_clang(llvm::LLVMContext& context, const std::vector<std::string>& arguments,
                   const std::vector<store::SourceFile>& files);

}  // namespace kautopsy::instrument
