#include <sys/resource.h>

#include "opencl/helper/helper.h"

namespace kautopsy::opencl {

int run_planted_fault(std::string_view device) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  const Session session(choose_device(device, {}));
  const char* source = "kernel void store(global int* data, long index) { data[index] = 1; }";
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithSource(session.context, 1, &source, nullptr, &status);
  require(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), "build a kernel");
  cl_kernel kernel = clCreateKernel(program, "store", &status);
  cl_mem data = clCreateBuffer(session.context, CL_MEM_READ_WRITE, sizeof(cl_int), nullptr, &status);
  require(status, "create a buffer");
  constexpr cl_long far_away = cl_long{1} << 36;
  for (const cl_long index : {cl_long{0}, session.device.is_cpu ? far_away : 0}) {
    clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&data));
    clSetKernelArg(kernel, 1, sizeof index, &index);
    require(clEnqueueTask(session.queue, kernel, 0, nullptr, nullptr), "launch a kernel");
  }
  require(clFinish(session.queue), "run a kernel");
  return 0;
}

}  // namespace kautopsy::opencl
