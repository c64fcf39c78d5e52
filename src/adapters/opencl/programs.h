#pragma once

#include "opencl/layer.h"

namespace kautopsy::opencl {

// A kernel's name, parameters and program. Asks the driver once for each name in a build.
probe::Ref<Kernel> define_kernel(cl_program program, cl_kernel kernel, std::string_view name);

}  // namespace kautopsy::opencl
