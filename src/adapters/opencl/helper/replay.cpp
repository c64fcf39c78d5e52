#include <fmt/core.h>

#include "base/error.h"
#include "opencl/helper/helper.h"
#include "opencl/terms.h"

namespace kautopsy::opencl {
namespace {

template <class Handle>
cl_int set_handle(cl_kernel kernel, cl_uint index, Handle handle) {
  return clSetKernelArg(kernel, index, sizeof(void*), static_cast<const void*>(&handle));
}

cl_sampler create_sampler(const Session& session, const std::string& text) {
  const auto state = sampler_from_text(text);
  if (!state) throw InputError("the capture has a sampler that cannot be made again");
  cl_int status = CL_SUCCESS;
  cl_sampler sampler =
      clCreateSampler(session.context, state->normalized, state->addressing, state->filter, &status);
  require(status, "create a captured sampler");
  return sampler;
}

cl_int set_argument(const Session& session, const store::CaptureFile& capture, ReplayedMemory& memory,
                    cl_kernel kernel, cl_uint index) {
  const Argument& argument = capture.task().arguments[index];
  switch (argument.kind) {
    case ArgumentKind::value:
      return clSetKernelArg(kernel, index, argument.bytes.size(), argument.bytes.data());
    case ArgumentKind::scratch: return clSetKernelArg(kernel, index, argument.size, nullptr);
    case ArgumentKind::null: return set_handle(kernel, index, cl_mem{});
    case ArgumentKind::sampler: return set_handle(kernel, index, create_sampler(session, argument.bytes));
    case ArgumentKind::memory:
      if (capture.allocation(argument.allocation).kind != AllocationKind::shared)
        return set_handle(kernel, index, memory.object(argument.allocation));
      return clSetKernelArgSVMPointer(
          kernel, index, static_cast<char*>(memory.shared_pointer(argument.allocation)) + argument.offset);
    default:
      throw InputError(
          fmt::format("argument {} points to memory that OpenCL's core functions did not allocate, so it was "
                      "not captured",
                      index));
  }
}

}  // namespace

int replay(const store::Path& folder, std::string_view device) {
  const store::CaptureFile capture(folder);
  const Task& task = capture.task();
  const Session session(choose_device(device, capture.device()));
  cl_int status = CL_SUCCESS;
  cl_kernel kernel =
      clCreateKernel(build_captured_program(session, capture), capture.kernel().name.c_str(), &status);
  require(status, "find the captured kernel");

  ReplayedMemory memory(session, capture);
  for (cl_uint index = 0; index < task.arguments.size(); ++index) {
    require(set_argument(session, capture, memory, kernel, index), fmt::format("take argument {}", index));
  }
  std::vector<void*> indirect;
  indirect.reserve(task.indirect_allocations.size());
  for (const Id allocation : task.indirect_allocations) indirect.push_back(memory.shared_pointer(allocation));
  if (!indirect.empty()) {
    require(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, indirect.size() * sizeof(void*),
                                static_cast<const void*>(indirect.data())),
            "take pointers to shared memory");
  }

  const auto sizes = [](const std::vector<uint64_t>& values) {
    return values.empty() ? nullptr : values.data();
  };
  require(clEnqueueNDRangeKernel(session.queue, kernel, static_cast<cl_uint>(task.global_size.size()),
                                 sizes(task.global_offset), sizes(task.global_size), sizes(task.local_size),
                                 0, nullptr, nullptr),
          "take the captured launch");
  // A failure here is a finding, which the recording has.
  clFinish(session.queue);
  return 0;
}

}  // namespace kautopsy::opencl
