// Lets twins use a program's own program-scope variables.
//
// A twin is a program apart, and OpenCL does not tell where a program keeps its variables. So the user's
// source is built once more, with a kernel that tells. All of the user's kernels are then made from that
// build, and twins get the addresses as constants. Whichever of the two runs, there is one state.
#pragma once

#include <map>
#include <mutex>

#include "opencl/reducer_programs.h"
#include "twin/twin.h"

namespace kautopsy::opencl {

// One for each build. Thread-safe.
class SharedVariables {
 public:
  // The program to make kernels from in place of the user's; null if it is to be that. The first call
  // decides, and may take as long as a compiler does.
  cl_program substitute_for(cl_program program, const probe::Ref<Program>& definition);

  // For the start of the twin's source. Throws Uncheckable.
  std::string macros_for(const Twin& twin) const;

 private:
  void share(cl_program program, const probe::Ref<Program>& definition);

  std::once_flag decided_;
  Owned<cl_program> substitute_;
  std::map<std::string, uint64_t> addresses_;
  std::string problem_;
};

}  // namespace kautopsy::opencl
