#pragma once

#include <string>

#include "opencl/layer.h"

namespace kautopsy::opencl {

// As the driver tells it.
Kernel describe_kernel(cl_kernel kernel);

// Empty if the program does not hold the kernel.
std::string known_kernel_name(cl_kernel kernel);

void set_pointer_argument(cl_kernel kernel, cl_uint index, const void* pointer);

// Gives the launch its kernel and its arguments as they are now. False if the kernel is unknown.
bool describe_launch(cl_kernel kernel, probe::Flight& flight);

}  // namespace kautopsy::opencl
