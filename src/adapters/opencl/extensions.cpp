// Extension functions are called through pointers that no layer sees, so those that matter are wrapped.
#include <string_view>

#include "opencl/kernels.h"
#include "opencl/layer.h"
#include "opencl/misuse.h"
#include "opencl/programs.h"
#include "opencl/trampolines.h"

namespace kautopsy::opencl {
namespace {

struct CommandBuffer {
  static constexpr size_t capacity = 8;
  using Function = cl_int (*)(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*, cl_event*);

  template <class... Arguments>
  static cl_int call(Function function, Arguments... arguments) {
    guarded([] {
      probe::unchecked("", "launches inside command buffers (cl_khr_command_buffer) are not recorded");
      probe::lose_sight_of_writes();
    });
    return function(arguments...);
  }
};

struct PointerArgument {
  static constexpr size_t capacity = 8;
  using Function = cl_int (*)(cl_kernel, cl_uint, const void*);

  static cl_int call(Function function, cl_kernel kernel, cl_uint index, const void* pointer) {
    const cl_int status = function(kernel, index, pointer);
    if (status == CL_SUCCESS) guarded([&] { set_pointer_argument(kernel, index, pointer, function); });
    return status;
  }
};

template <class Wrapper>
void* wrapped(void* address) {
  return reinterpret_cast<void*>(wrap_with<Wrapper>(reinterpret_cast<typename Wrapper::Function>(address)));
}

void* watched(const char* name, void* address) {
  if (address == nullptr) return nullptr;
  const std::string_view function = name;
  note_extension(function);
  if (function == "clEnqueueCommandBufferKHR") return wrapped<CommandBuffer>(address);
  if (function == "clSetKernelArgMemPointerINTEL") return wrapped<PointerArgument>(address);
  if (function == "clCreateProgramWithILKHR") return wrapped<CreateFromIl>(address);
  if (function == "clSetProgramSpecializationConstant") return wrapped<Specialize>(address);
  return address;
}

}  // namespace

void hook_extensions(cl_icd_dispatch& table) {
  table.clGetExtensionFunctionAddress = [](const char* name) {
    return watched(name, next.clGetExtensionFunctionAddress(name));
  };
  table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id platform, const char* name) {
    return watched(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
  };
}

}  // namespace kautopsy::opencl
