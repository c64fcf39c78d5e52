#include <sys/resource.h>

#include "opencl/helper/helper.h"

namespace kautopsy::opencl {
namespace {

// A launch for each index, in a buffer of one int.
void store_at(const Session& session, std::initializer_list<cl_long> indices) {
  const char* source = "kernel void store(global int* data, long index) { data[index] = 1; }";
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithSource(session.context, 1, &source, nullptr, &status);
  require(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr), "build a kernel");
  cl_kernel kernel = clCreateKernel(program, "store", &status);
  cl_mem parent = clCreateBuffer(session.context, CL_MEM_READ_WRITE, 2 * sizeof(cl_int), nullptr, &status);
  require(status, "create a buffer");
  const cl_buffer_region first{0, sizeof(cl_int)};
  cl_mem data = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &first, &status);
  require(status, "create a sub-buffer");
  for (const cl_long index : indices) {
    clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&data));
    clSetKernelArg(kernel, 1, sizeof index, &index);
    require(clEnqueueTask(session.queue, kernel, 0, nullptr, nullptr), "launch a kernel");
  }
  require(clFinish(session.queue), "run a kernel");
}

}  // namespace

int run_planted_fault(std::string_view device) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  const Session session(choose_device(device, {}));
  constexpr cl_long far_away = cl_long{1} << 36;
  store_at(session, {0, session.device.is_cpu ? far_away : 0});
  return 0;
}

int run_planted_overrun(std::string_view device) {
  store_at(Session(choose_device(device, {})), {1});
  return 0;
}

}  // namespace kautopsy::opencl
