// The programs and headers that `kautopsy nvcc` builds with. Each function throws an InputError that says
// what to install.
#pragma once

#include "store/files.h"

namespace kautopsy::cli {

struct Toolkit {
  store::Path headers;
  int version = 0;  // 13000 for 13.0
};

Toolkit find_toolkit();

// What a file of CUDA C++ needs besides the toolkit. Linking and plain C++ do without.
struct CudaCompiler {
  store::Path own_headers;
  store::Path instrumenter;
  store::Path clang;  // of the release whose bitcode the instrumenter reads
  store::Path clang_headers;
};

CudaCompiler find_cuda_compiler();

// Runs it, and returns its status as a shell would.
int run_program(const std::vector<std::string>& command);

}  // namespace kautopsy::cli
