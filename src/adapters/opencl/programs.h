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

}  // namespace kautopsy::opencl
