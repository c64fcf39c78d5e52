// CLBlast as a workload: `blas axpy|gemm SIZE REPETITIONS`. It checks its result.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const bool is_gemm = std::string_view(argv[1]) == "gemm";
  const size_t size = std::strtoul(argv[2], nullptr, 10);
  const size_t repetitions = std::strtoul(argv[3], nullptr, 10);

  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS) return 2;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);

  std::vector<float> host(is_gemm ? size * size : size, 1);
  const size_t bytes = host.size() * sizeof(float);
  cl_mem ones = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, host.data(), nullptr);
  cl_mem result = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, host.data(), nullptr);
  for (size_t done = 1; done <= repetitions; ++done) {
    const CLBlastStatusCode status =
        is_gemm ? CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, size, size,
                               size, 1, ones, 0, size, ones, 0, size, 0, result, 0, size, &queue, nullptr)
                : CLBlastSaxpy(size, 1, ones, 0, 1, result, 0, 1, &queue, nullptr);
    if (status != CLBlastSuccess) return 1;
    if (done % 100 == 0) clFinish(queue);
  }
  clEnqueueReadBuffer(queue, result, CL_TRUE, 0, bytes, host.data(), 0, nullptr, nullptr);
  const auto expected = static_cast<float>(is_gemm ? size : repetitions + 1);
  return std::ranges::all_of(host, [&](float value) { return value == expected; }) ? 0 : 1;
}
