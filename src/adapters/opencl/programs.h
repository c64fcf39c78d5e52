#pragma once

#include "opencl/layer.h"
#include "probe/twins.h"

namespace kautopsy::opencl {

class SharedVariables;

// What all kernel objects of one name in a build share. Letting go of it can call the driver.
struct KnownKernel {
  probe::Ref<Kernel> definition;
  probe::KernelTwins twins;
  std::shared_ptr<SharedVariables> variables;
  cl_program substitute = nullptr;  // as that has decided
};

// Asks the driver once for each name in a build.
std::shared_ptr<KnownKernel> define_kernel(cl_program program, cl_kernel kernel, std::string_view name);

// Programs also call these two through pointers that they have asked the driver for. See trampolines.h.
struct CreateFromIl {
  static constexpr size_t capacity = 8;
  using Function = cl_program (*)(cl_context, const void*, size_t, cl_int*);

  static cl_program call(Function function, cl_context context, const void* code, size_t size,
                         cl_int* status);
};

struct Specialize {
  static constexpr size_t capacity = 8;
  using Function = cl_int (*)(cl_program, cl_uint, size_t, const void*);

  static cl_int call(Function function, cl_program program, cl_uint constant, size_t size, const void* value);
};

}  // namespace kautopsy::opencl
