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

// Of the release whose bitcode the instrumenter reads.
store::Path find_clang();

// Runs it, and returns its status as a shell would.
int run_program(const std::vector<std::string>& command);

}  // namespace kautopsy::cli
