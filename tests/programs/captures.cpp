// Launches whose memory or program is hard to capture. Each prints the first number that it computed.
#include <array>
#include <cstdint>

#include "harness.h"

namespace {

constexpr const char* blend_source = R"(
  kernel void blend(global int* whole, global int* part, global int* again, global int* hidden, local int* scratch, long shift) {
    const int i = get_global_id(0);
    scratch[get_local_id(0)] = hidden[i] + i;
    part[i] += scratch[get_local_id(0)];
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    again[i] = ((global volatile int*)whole)[128 + i] * 2;
    hidden[i + shift] += 1;
  })";

// Three launches over a buffer, a part of it, the same buffer again, and one that the host may not read.
// With "fault", the last one faults after it has changed its inputs, and its buffers are released by then.
void aliases(const Arguments& arguments) {
  const Gpu gpu(blend_source);
  const cl_buffer_region region{512, 256};
  cl_mem whole = gpu.buffer(1);
  cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  cl_mem hidden = gpu.buffer(10, CL_MEM_HOST_NO_ACCESS);
  cl_kernel blend = gpu.kernel("blend", whole, part, whole, hidden, Local{256}, cl_long{0});
  cl_event gate = arguments.empty() ? nullptr : clCreateUserEvent(gpu.context, nullptr);
  Gpu::launch(gpu.queue, blend, 64);
  Gpu::launch(gpu.queue, blend, 64);
  if (gate != nullptr) Gpu::set(blend, 5, far_away);
  Gpu::launch(gpu.queue, blend, 64, gate);
  if (gate != nullptr) {
    for (cl_mem memory : {whole, part, hidden}) clReleaseMemObject(memory);
    clSetUserEventStatus(gate, CL_COMPLETE);
    clFinish(gpu.queue);
  }
  say(std::to_string(gpu.read(whole)));
}

// With "fault", the kernel also faults.
void images(const Arguments& arguments) {
  const Gpu gpu(R"(
    kernel void blur(read_only image2d_t in, write_only image2d_t out, sampler_t sampler, global int* data, long shift) {
      const int2 at = (int2)(get_global_id(0) % 5, get_global_id(0) / 5);
      const int4 sum = read_imagei(in, sampler, at) + read_imagei(in, sampler, at + (int2)(1, 0));
      write_imagei(out, at, sum);
      data[get_global_id(0) + shift] = sum.x;
    })");
  std::vector<int> pixels(15);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<int>(i) + 1;
  const cl_image_format format{CL_R, CL_SIGNED_INT32};
  const auto image = [&] {
    return clCreateImage2D(gpu.context, CL_MEM_COPY_HOST_PTR, &format, 5, 3, 0, pixels.data(), nullptr);
  };
  cl_sampler sampler =
      clCreateSampler(gpu.context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, nullptr);
  cl_mem data = gpu.buffer();
  Gpu::launch(gpu.queue,
              gpu.kernel("blur", image(), image(), sampler, data, arguments.empty() ? 0 : far_away), 15);
  say(std::to_string(gpu.read(data)));
}

// The kernel follows a pointer from one SVM allocation into another.
void pointers(const Arguments& /*arguments*/) {
  const Gpu gpu(
      "kernel void follow(global ulong* list, global int* out) { out[0] = *(global int*)list[1] + 1; }");
  void* list = clSVMAlloc(gpu.context, CL_MEM_READ_WRITE, 16, 0);
  void* target = clSVMAlloc(gpu.context, CL_MEM_READ_WRITE, 8, 0);
  const std::array<int, 2> values{0, 41};
  const std::array<uint64_t, 2> links{0, reinterpret_cast<uint64_t>(target) + sizeof(int)};
  check(clEnqueueSVMMemcpy(gpu.queue, CL_TRUE, target, values.data(), sizeof values, 0, nullptr, nullptr));
  check(clEnqueueSVMMemcpy(gpu.queue, CL_TRUE, list, links.data(), sizeof links, 0, nullptr, nullptr));
  cl_mem out = gpu.buffer();
  cl_kernel follow = gpu.kernel("follow", list, out);
  check(clSetKernelExecInfo(follow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof target,
                            static_cast<const void*>(&target)));
  Gpu::launch(gpu.queue, follow, 1);
  say(std::to_string(gpu.read(out)));
}

void linked(const Arguments& /*arguments*/) {
  Gpu gpu(nullptr);
  cl_program header = gpu.from_source("int twice(int x);");
  const char* header_name = "twice.h";
  const std::array parts{
      gpu.from_source("int twice(int x) { return x * FACTOR; }"),
      gpu.from_source(
          "#include \"twice.h\"\nkernel void use(global int* data) { data[0] = twice(data[0]); }")};
  check(clCompileProgram(parts[0], 0, nullptr, "-DFACTOR=2", 0, nullptr, nullptr, nullptr, nullptr));
  check(clCompileProgram(parts[1], 0, nullptr, "", 1, &header, &header_name, nullptr, nullptr));
  gpu.program = clLinkProgram(gpu.context, 0, nullptr, "", 2, parts.data(), nullptr, nullptr, nullptr);
  cl_mem data = gpu.buffer(21);
  Gpu::launch(gpu.queue, gpu.kernel("use", data), 1);
  say(std::to_string(gpu.read(data)));
}

// Built with OPTIONS, which must lead to outer.h.
void included(const Arguments& arguments) {
  const Gpu gpu("#include \"outer.h\"\nkernel void use(global int* data) { data[0] = VALUE; }",
                arguments.at(0).c_str());
  cl_mem data = gpu.buffer();
  Gpu::launch(gpu.queue, gpu.kernel("use", data), 1);
  say(std::to_string(gpu.read(data)));
}

// The kernel faults on an index that it has just overwritten.
void spoils_its_input(const Arguments& /*arguments*/) {
  const Gpu gpu(
      "kernel void hop(global volatile int* data) { long far = data[0]; data[0] = 0; data[1 + (far << 36)] = "
      "1; }");
  Gpu::launch(gpu.queue, gpu.kernel("hop", gpu.buffer(1)), 1);
  clFinish(gpu.queue);
}

// It prints -1 where the driver has no such variables.
void global_variable(const Arguments& /*arguments*/) {
  Gpu gpu(nullptr);
  size_t largest = 0;
  clGetDeviceInfo(gpu.device, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, sizeof largest, &largest, nullptr);
  if (largest == 0) {
    say("-1");
    return;
  }
  gpu.program =
      gpu.from_source("global int calls; kernel void tick(global int* data) { data[0] = ++calls; }");
  check(clBuildProgram(gpu.program, 0, nullptr, "-cl-std=CL3.0", nullptr, nullptr));
  cl_mem data = gpu.buffer();
  for (int i = 0; i < 2; ++i) Gpu::launch(gpu.queue, gpu.kernel("tick", data), 1);
  say(std::to_string(gpu.read(data)));
}

void address_dependent(const Arguments& /*arguments*/) {
  const Gpu gpu("kernel void where(global ulong* data) { data[0] = (ulong)data; }");
  Gpu::launch(gpu.queue, gpu.kernel("where", gpu.buffer()), 1);
  say(std::to_string(clFinish(gpu.queue)));
}

}  // namespace

Scenarios capture_scenarios() {
  return {{"aliases", aliases},
          {"images", images},
          {"pointers", pointers},
          {"linked", linked},
          {"spoils_its_input", spoils_its_input},
          {"global_variable", global_variable},
          {"included", included},
          {"address_dependent", address_dependent}};
}
