#pragma once

#include <map>
#include <string>

#include "opencl/programs.h"

namespace kautopsy::opencl {

// As the driver tells it.
Kernel describe_kernel(cl_kernel kernel);

// Empty if the program does not hold the kernel.
std::string known_kernel_name(cl_kernel kernel);
// Its index, if it has no name.
std::string known_parameter_name(cl_kernel kernel, cl_uint index);

using PointerSetter = cl_int(CL_API_CALL*)(cl_kernel, cl_uint, const void*);

// `setter` is the extension's function that the program used, if any.
void set_pointer_argument(cl_kernel kernel, cl_uint index, const void* pointer,
                          PointerSetter setter = nullptr);

// What a twin needs of a kernel object, besides its arguments.
struct KernelExtras {
  using ExecutionInfo = std::map<cl_kernel_exec_info, std::string>;

  std::shared_ptr<KnownKernel> known;
  std::shared_ptr<const ExecutionInfo> execution_info;
  PointerSetter set_pointer = nullptr;
};

// Throws Uncheckable if the program does not hold the kernel.
KernelExtras extras_of(cl_kernel kernel);

// Gives the launch its kernel and its arguments as they are now. False if the kernel is unknown.
bool describe_launch(cl_kernel kernel, probe::Flight& flight);

}  // namespace kautopsy::opencl
