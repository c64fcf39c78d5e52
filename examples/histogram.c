// Counts sensor readings into bins. One reading is a "no data" marker, which the kernel takes for a bin.
// The program crashes in its last call, long after the launch at fault was enqueued.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <limits.h>
#include <stdio.h>

enum { READINGS = 4096, BINS = 64 };

static const char* source =
    "kernel void clear(global int* bins) { bins[get_global_id(0)] = 0; }\n"
    "kernel void count(global int* bins, global const int* readings, int width) {\n"
    "  atomic_inc(&bins[readings[get_global_id(0)] / width]);\n"
    "}\n"
    "kernel void to_percent(global int* bins, int total) {\n"
    "  bins[get_global_id(0)] = bins[get_global_id(0)] * 100 / total;\n"
    "}\n";

int main(void) {
  static int values[READINGS];
  for (int i = 0; i < READINGS; ++i) values[i] = i % (2 * BINS);
  values[3000] = INT_MAX;  // no data

  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
    puts("no OpenCL device");
    return 1;
  }
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, "", NULL, NULL) != CL_SUCCESS) return 1;

  cl_mem readings = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  cl_mem bins = clCreateBuffer(context, CL_MEM_READ_WRITE, BINS * sizeof(int), NULL, NULL);
  const size_t all_readings = READINGS;
  const size_t all_bins = BINS;
  const int width = 2;
  const int total = READINGS;

  cl_kernel clear = clCreateKernel(program, "clear", NULL);
  clSetKernelArg(clear, 0, sizeof(cl_mem), &bins);
  clEnqueueNDRangeKernel(queue, clear, 1, NULL, &all_bins, NULL, 0, NULL, NULL);

  cl_kernel count = clCreateKernel(program, "count", NULL);
  clSetKernelArg(count, 0, sizeof(cl_mem), &bins);
  clSetKernelArg(count, 1, sizeof(cl_mem), &readings);
  clSetKernelArg(count, 2, sizeof width, &width);
  clEnqueueNDRangeKernel(queue, count, 1, NULL, &all_readings, NULL, 0, NULL, NULL);

  cl_kernel to_percent = clCreateKernel(program, "to_percent", NULL);
  clSetKernelArg(to_percent, 0, sizeof(cl_mem), &bins);
  clSetKernelArg(to_percent, 1, sizeof total, &total);
  clEnqueueNDRangeKernel(queue, to_percent, 1, NULL, &all_bins, NULL, 0, NULL, NULL);

  int result[BINS];
  clEnqueueReadBuffer(queue, bins, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL);
  printf("the first bin holds %d%%\n", result[0]);
  return 0;
}
