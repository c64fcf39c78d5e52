#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/sizes.h"
#include "base/system.h"
#include "opencl/helper/helper.h"
#include "opencl/trial_schema.h"
#include "store/codec.h"

namespace kautopsy::opencl {
namespace {

using namespace std::chrono_literals;

// The layer's socket. Drivers and kernels print, so standard output goes nowhere.
constexpr int channel = STDIN_FILENO;

std::atomic<bool> worker_has_crashed;

std::optional<Trial> next_trial(std::chrono::milliseconds patience) {
  std::string bytes;
  std::array<char, 64 * kibibyte> buffer{};
  for (pollfd watched{channel, POLLIN, 0}; poll(&watched, 1, static_cast<int>(patience.count())) > 0;) {
    const ssize_t count = read(channel, buffer.data(), buffer.size());
    if (count <= 0) break;
    bytes.append(buffer.data(), count);
    if (const auto whole = unframed(bytes)) return store::decode<Trial>(*whole);
  }
  return std::nullopt;
}

void tell_layer(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(send(channel, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count <= 0) _exit(0);
    bytes.remove_prefix(count);
  }
}

// The layer hangs up when its time is over, and so does the program's end.
void end_with_layer() {
  std::thread([] {
    pollfd watched{channel, POLLRDHUP, 0};
    TEMP_FAILURE_RETRY(poll(&watched, 1, -1));
    _exit(0);
  }).detach();
}

// PoCL leaves graphs in the current folder when it fails. Its cache must stay where it is.
void leave_programs_folder() {
  for (const char* name : {"POCL_CACHE_DIR", "XDG_CACHE_HOME", "TMPDIR"}) {
    if (const auto folder = environment_variable(name); folder && !folder->starts_with('/')) return;
  }
  std::error_code ignored;
  std::filesystem::current_path("/proc", ignored);
}

std::string binary_of(cl_program program) {
  std::string binary(info<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* place = binary.data();
  const bool is_there =
      !binary.empty() && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof place,
                                          static_cast<void*>(&place), nullptr) == CL_SUCCESS;
  return is_there ? binary : "";
}

template <class Handle>
void set_dummy_handle(cl_kernel kernel, cl_uint index, Handle handle) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is passed as a pointer to it
  clSetKernelArg(kernel, index, sizeof handle, static_cast<const void*>(&handle));
}

void set_dummy(const Session& session, cl_kernel kernel, cl_uint index, const TrialArgument& argument) {
  const std::string zeros(argument.value_size != 0 ? argument.value_size : sizeof(uint64_t), '\0');
  if (argument.is_image) {
    const cl_image_format format{CL_RGBA, CL_FLOAT};
    set_dummy_handle(kernel, index,
                     clCreateImage2D(session.context, CL_MEM_READ_WRITE, &format, 1, 1, 0, nullptr, nullptr));
  } else if (argument.is_sampler) {
    set_dummy_handle(
        kernel, index,
        clCreateSampler(session.context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, nullptr));
  } else if (argument.value_size != 0 || clSetKernelArg(kernel, index, zeros.size(), nullptr) != CL_SUCCESS) {
    clSetKernelArg(kernel, index, zeros.size(), zeros.data());
  }
}

// The kernel is going to crash on its null pointers. That must be told from a crash of the compiler.
void hold_crashed_workers() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    if (own_thread_id() == getpid()) _exit(exit_status::internal_failure);
    worker_has_crashed = true;
    while (true) pause();
  };
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
}

// llvmpipe answers no question about a launch until that has ended, so only a slow compiler can be told.
void wait_for_end_or_crash(cl_event launch) {
  static std::atomic<bool> has_ended;
  std::thread([launch] {
    clWaitForEvents(1, &launch);
    has_ended = true;
  }).detach();
  while (!has_ended && !worker_has_crashed) std::this_thread::sleep_for(1ms);
}

// PoCL calls a launch running once it is compiled. One that is refused is left to the program's own call.
bool compiles_for_launch(const Session& session, cl_kernel kernel, const Trial& trial) {
  for (cl_uint index = 0; index < info<cl_uint>(clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS); ++index)
    set_dummy(session, kernel, index,
              index < trial.arguments.size() ? trial.arguments[index] : TrialArgument{});
  leave_programs_folder();
  hold_crashed_workers();
  const auto sizes = [](const std::vector<uint64_t>& list) { return list.empty() ? nullptr : list.data(); };
  cl_event launch = nullptr;
  if (clEnqueueNDRangeKernel(session.queue, kernel, static_cast<cl_uint>(trial.global_size.size()),
                             sizes(trial.global_offset), sizes(trial.global_size), sizes(trial.local_size), 0,
                             nullptr, &launch) != CL_SUCCESS)
    return true;
  if (is_llvmpipe(trial.compiler)) {
    wait_for_end_or_crash(launch);
    return true;
  }
  clFlush(session.queue);
  for (;; std::this_thread::sleep_for(1ms)) {
    const bool had_crashed = worker_has_crashed;
    const auto status = info<cl_int>(clGetEventInfo, launch, CL_EVENT_COMMAND_EXECUTION_STATUS);
    if (status <= CL_RUNNING) return status >= CL_COMPLETE;
    if (had_crashed) return false;
  }
}

// A build that fails passes too, since the program's own will fail as well, with a log.
void run_trial(const Session& session, const Trial& trial) {
  const char* text = trial.source.c_str();
  cl_program program = clCreateProgramWithSource(session.context, 1, &text, nullptr, nullptr);
  const bool is_built =
      clBuildProgram(program, 1, &session.device.id, trial.options.c_str(), nullptr, nullptr) == CL_SUCCESS;
  cl_kernel kernel = is_built ? clCreateKernel(program, trial.kernel.c_str(), nullptr) : nullptr;
  if (!trial.global_size.empty()) {
    if (kernel == nullptr || compiles_for_launch(session, kernel, trial)) tell_layer(framed(""));
    _exit(0);
  }
  tell_layer(framed(kernel != nullptr && trial.wants_binary ? binary_of(program) : ""));
  if (kernel != nullptr) clReleaseKernel(kernel);
  clReleaseProgram(program);
}

}  // namespace

void serve_trials() {
  close_descriptors_above(STDERR_FILENO);
  // It may stay for long, and the program's wait() must not find it.
  if (fork() != 0) _exit(0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  end_with_layer();

  std::optional<Trial> trial = next_trial(60s);
  if (!trial) _exit(0);
  const std::vector<DeviceEntry> devices = all_devices();
  const auto device = std::ranges::find(devices, trial->compiler, [](const DeviceEntry& entry) {
    return compiler_identity(clGetDeviceInfo, entry.id);
  });
  if (device == devices.end()) _exit(0);
  const Session session(*device);
  // A context takes some of a GPU's memory from the program.
  for (; trial; trial = next_trial(device->is_cpu ? 30s : 2s)) {
    tell_layer("!");
    run_trial(session, *trial);
  }
  _exit(0);
}

}  // namespace kautopsy::opencl
