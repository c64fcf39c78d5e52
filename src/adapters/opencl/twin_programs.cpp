#include "opencl/twin_programs.h"

#include <fmt/core.h>

#include "opencl/driver_macros.h"
#include "opencl/kernels.h"
#include "opencl/shared_variables.h"
#include "opencl/signatures.h"
#include "probe/probe.h"

namespace kautopsy::opencl {
namespace {

std::string first_error_in(const std::string& log) {
  constexpr size_t longest = 200;
  const size_t start = log.find("error");
  if (start == std::string::npos) return "";
  return ": " + log.substr(start, std::min(log.find('\n', start) - start, longest));
}

// Drivers make file names of it, so an unusual name is left out.
std::string twin_name(const std::string& kernel) {
  constexpr size_t longest = 64;
  const auto is_plain = [](unsigned char letter) {
    return letter == '_' || (letter < 128 && std::isalnum(letter) != 0);
  };
  return std::string(twin_name_prefix) +
         (kernel.size() <= longest && std::ranges::all_of(kernel, is_plain) ? kernel : "");
}

// What decides the size of its groups.
const std::vector<uint64_t>& deciding_size(const Task& launch) {
  return launch.local_size.empty() ? launch.global_size : launch.local_size;
}

// Null if the driver does not take it.
Owned<cl_program> load_own_binary(cl_context context, cl_device_id device, const std::string& binary,
                                  const std::string& options) {
  if (binary.empty()) return nullptr;
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  auto program = owned(next.clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, nullptr),
                       next.clReleaseProgram);
  const bool is_built = program && next.clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr,
                                                       nullptr) == CL_SUCCESS;
  probe::note_compilation();
  return is_built ? program : nullptr;
}

}  // namespace

Owned<cl_program> build_own_program(cl_context context, cl_device_id device, const std::string& source,
                                    const std::string& options, std::string_view what) {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  auto program =
      owned(next.clCreateProgramWithSource(context, 1, &text, nullptr, &status), next.clReleaseProgram);
  if (program) status = next.clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
  // Compilers install handlers of their own.
  probe::note_compilation();
  if (status == CL_SUCCESS) return program;
  const std::string log =
      program ? info_text(next.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG) : "";
  throw probe::Uncheckable(
      fmt::format("the driver did not build {} ({}){}", what, error_name(status), first_error_in(log)));
}

TwinProgram::~TwinProgram() {
  for (cl_kernel kernel : idle_) next.clReleaseKernel(kernel);
}

cl_kernel TwinProgram::take_kernel() {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      cl_kernel kernel = idle_.back();
      idle_.pop_back();
      return kernel;
    }
  }
  cl_int status = CL_SUCCESS;
  cl_kernel kernel = next.clCreateKernel(program_.get(), entry_.c_str(), &status);
  if (kernel == nullptr)
    throw probe::Uncheckable("the driver made no kernel of its checked form: " + error_name(status));
  return kernel;
}

void TwinProgram::give_back(cl_kernel kernel) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(kernel);
}

bool TwinProgram::needs_trial(const probe::LiveTask& launch) {
  // Each costs a process, and a compiler that has coped with these will hardly fail on another.
  constexpr size_t most_tried_sizes = 4;
  if (!trials_) return false;
  const std::lock_guard lock(mutex_);
  return tried_sizes_.size() < most_tried_sizes &&
         std::ranges::count(tried_sizes_, deciding_size(launch)) == 0;
}

void TwinProgram::try_launch(const probe::LiveTask& launch) {
  if (trials_) trials_->try_launch(launch);
  const std::lock_guard lock(mutex_);
  tried_sizes_.push_back(deciding_size(launch));
}

cl_device_id TwinCompiler::device() const {
  return info<cl_device_id>(next.clGetCommandQueueInfo, queue_, CL_QUEUE_DEVICE);
}

cl_context TwinCompiler::context() const {
  return info<cl_context>(next.clGetKernelInfo, original_, CL_KERNEL_CONTEXT);
}

store::CompilerTraits TwinCompiler::traits() { return compiler_traits_of(device()); }

std::vector<store::DriverMacro> TwinCompiler::macros(const std::vector<std::string>& names,
                                                     const std::string& options) {
  return driver_macros(context(), device(), names, options);
}

std::shared_ptr<probe::BuiltTwin> TwinCompiler::build(const Twin& twin, const std::string& source) {
  // A twin must not run where the original would be refused.
  auto* original = info<cl_program>(next.clGetKernelInfo, original_, CL_KERNEL_PROGRAM);
  cl_build_status state = CL_BUILD_SUCCESS;
  next.clGetProgramBuildInfo(original, device(), CL_PROGRAM_BUILD_STATUS, sizeof state, &state, nullptr);
  if (state == CL_BUILD_NONE || state == CL_BUILD_ERROR)
    throw probe::Uncheckable("its program was not built for the queue's device");
  const std::string name = twin_name(known_kernel_name(original_));
  const std::string addresses = extras_of(original_).known->variables->macros_for(twin);
  const std::string renamed = fmt::format(
      "#define {} {}\n#define KAUTOPSY_DRIVER_RELEASE {}\n{}", twin.entry, name,
      std::strtoul(info_text(next.clGetDeviceInfo, device(), CL_DRIVER_VERSION).c_str(), nullptr, 10),
      addresses + source);
  TwinTrials trials(device(), renamed, twin.options, name);
  Owned<cl_program> program = load_own_binary(context(), device(), trials.try_build(), twin.options);
  if (!program) program = build_own_program(context(), device(), renamed, twin.options, "its checked form");
  return std::make_shared<TwinProgram>(context(), std::move(program), name, std::move(trials));
}

}  // namespace kautopsy::opencl
