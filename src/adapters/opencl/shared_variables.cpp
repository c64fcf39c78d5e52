#include "opencl/shared_variables.h"

#include <fmt/core.h>

#include "opencl/signatures.h"
#include "opencl/twin_programs.h"
#include "probe/programs.h"
#include "probe/switches.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

constexpr const char* address_kernel = "kautopsy_addresses";

std::string address_kernel_source(const std::vector<std::string>& variables) {
  std::string body;
  for (size_t index = 0; index < variables.size(); ++index)
    body += fmt::format("#undef {0}\n  kautopsy_all[{1}] = (ulong)&{0};\n", variables[index], index);
  return fmt::format("\n\n__kernel void {}(__global ulong* kautopsy_all) {{\n{}}}\n", address_kernel, body);
}

std::vector<uint64_t> ask_for_addresses(cl_context context, cl_device_id device, cl_program program,
                                        size_t count) {
  std::vector<uint64_t> addresses(count);
  const size_t size = count * sizeof(uint64_t);
  const size_t one = 1;
  const auto queue =
      owned(next.clCreateCommandQueue(context, device, 0, nullptr), next.clReleaseCommandQueue);
  const auto kernel = owned(next.clCreateKernel(program, address_kernel, nullptr), next.clReleaseKernel);
  const auto buffer =
      owned(next.clCreateBuffer(context, CL_MEM_WRITE_ONLY, size, nullptr, nullptr), next.clReleaseMemObject);
  cl_mem handle = buffer.get();
  if (!queue || !kernel || !buffer ||
      next.clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), static_cast<const void*>(&handle)) != CL_SUCCESS ||
      next.clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &one, &one, 0, nullptr, nullptr) !=
          CL_SUCCESS ||
      next.clEnqueueReadBuffer(queue.get(), handle, CL_TRUE, 0, size, addresses.data(), 0, nullptr,
                               nullptr) != CL_SUCCESS)
    throw probe::Uncheckable("the driver did not tell where they are");
  return addresses;
}

}  // namespace

void SharedVariables::share(cl_program program, const probe::Ref<Program>& definition) {
  if (!definition->has_variables)
    throw probe::Uncheckable("the driver does not say that the program has any");
  if (!probe::is_tool_on(all_tools))
    throw probe::Uncheckable("the checks were off when its program's first kernel was made");
  if (probe::this_thread().callback_depth > 0)
    throw probe::Uncheckable("its program's first kernel was made in a callback");
  const auto devices = info_list<cl_device_id>(next.clGetProgramInfo, program, CL_PROGRAM_DEVICES);
  // Other devices need not keep a program's memory in place while another program runs.
  if (devices.size() != 1 ||
      (info<cl_device_type>(next.clGetDeviceInfo, devices[0], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) == 0)
    throw probe::Uncheckable("they are shared only in a program for one CPU device");
  if (definition->linked || definition->units.size() != 1 || definition->units[0].form != CodeFormat::source)
    throw probe::Uncheckable("they are shared only in a program that is built from source in one step");
  const std::vector<std::string> names =
      probe::signatures_of(definition, compiler_traits_of(devices[0]))->variables;
  if (names.empty()) throw probe::Uncheckable("Clang finds none without the driver's own macros");

  const Unit& unit = definition->units[0];
  const std::string source(probe::ProgramSources{{}, definition->blobs}.contents(unit.blob));
  auto* context = info<cl_context>(next.clGetProgramInfo, program, CL_PROGRAM_CONTEXT);
  Owned<cl_program> built =
      build_own_program(context, devices[0], source + address_kernel_source(names),
                        unit.options + " -cl-kernel-arg-info", "the kernel that tells where they are");
  const std::vector<uint64_t> addresses = ask_for_addresses(context, devices[0], built.get(), names.size());
  for (size_t index = 0; index < names.size(); ++index) addresses_[names[index]] = addresses[index];
  substitute_ = std::move(built);
}

cl_program SharedVariables::substitute_for(cl_program program, const probe::Ref<Program>& definition) {
  std::call_once(decided_, [&] {
    try {
      share(program, definition);
    } catch (const std::exception& error) {
      problem_ = error.what();
    }
  });
  return substitute_.get();
}

std::string SharedVariables::macros_for(const Twin& twin) const {
  std::string macros;
  for (const std::string& name : twin.variables) {
    const auto address = addresses_.find(name);
    if (address == addresses_.end()) {
      throw probe::Uncheckable(
          fmt::format("it uses program-scope variables such as '{}', and {}", name,
                      problem_.empty() ? "that one is hidden by the driver's own macros" : problem_));
    }
    macros += fmt::format("#define {}{} {:#x}ul\n", address_macro_prefix, name, address->second);
  }
  return macros;
}

}  // namespace kautopsy::opencl
