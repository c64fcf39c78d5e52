#include "opencl/programs.h"

#include <algorithm>
#include <map>
#include <span>

#include "opencl/handle_table.h"
#include "opencl/includes.h"
#include "opencl/kernels.h"
#include "opencl/queues.h"
#include "opencl/shared_variables.h"

namespace kautopsy::opencl {
namespace {

// Without it, drivers do not tell the names and types of arguments.
constexpr std::string_view argument_info_option = " -cl-kernel-arg-info";

struct Build {
  probe::ProgramSources sources;
  std::vector<Kernel> recalled_kernels;
  bool has_added_option = false;
};

// What is defined from a build is replaced with it. The lock is never held during a call to the driver.
struct ProgramState {
  probe::Mutex mutex;
  Build build;
  probe::Ref<Program> defined;
  std::map<std::string, std::shared_ptr<KnownKernel>, std::less<>> kernels;
  std::shared_ptr<SharedVariables> variables = std::make_shared<SharedVariables>();

  Build current() {
    const std::lock_guard lock(mutex);
    return build;
  }

  void replace(Build newer) {
    decltype(kernels) old;
    auto old_variables = std::make_shared<SharedVariables>();
    const std::lock_guard lock(mutex);
    build = std::move(newer);
    defined.reset();
    old.swap(kernels);
    old_variables.swap(variables);
  }
};

using Programs = HandleTable<cl_program, ProgramState>;

std::shared_ptr<ProgramState> add(cl_program program, Build build) {
  auto state = std::make_shared<ProgramState>();
  state->build = std::move(build);
  Programs::get().add(program, state);
  return state;
}

Build build_of(CodeFormat form, std::string contents) {
  Build build;
  if (!contents.empty())
    build.sources.program.units.push_back({.form = form, .blob = build.sources.keep(std::move(contents))});
  return build;
}

std::shared_ptr<ProgramState> adopt_program(cl_program program) {
  std::string source = info_text(next.clGetProgramInfo, program, CL_PROGRAM_SOURCE);
  if (!source.empty()) return add(program, build_of(CodeFormat::source, std::move(source)));
  const auto code = info_list<char>(next.clGetProgramInfo, program, CL_PROGRAM_IL);
  return add(program, build_of(CodeFormat::intermediate, {code.begin(), code.end()}));
}

std::string build_log_of(cl_program program) {
  std::string log;
  for (cl_device_id device : info_list<cl_device_id>(next.clGetProgramInfo, program, CL_PROGRAM_DEVICES)) {
    log += info_text(next.clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG);
  }
  return log;
}

probe::Ref<Program> define_program(cl_program program, ProgramState& state) {
  {
    const std::lock_guard lock(state.mutex);
    if (state.defined) return state.defined;
  }
  probe::ProgramSources sources = state.current().sources;
  if (std::string log = build_log_of(program); !log.empty())
    sources.program.log_blob = sources.keep(std::move(log));
  for (cl_device_id device : info_list<cl_device_id>(next.clGetProgramInfo, program, CL_PROGRAM_DEVICES)) {
    // Drivers without such variables need not know the question.
    if (info<size_t>(next.clGetDeviceInfo, device, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE) == 0) continue;
    if (info<size_t>(next.clGetProgramBuildInfo, program, device,
                     CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE) > 0)
      sources.program.has_variables = true;
  }
  const probe::Ref<Program> defined = probe::define(sources);
  const std::lock_guard lock(state.mutex);
  return state.defined = defined;
}

bool is_pocl(cl_context context) {
  auto* platform = info<cl_platform_id>(next.clGetDeviceInfo, first_device_of(context), CL_DEVICE_PLATFORM);
  return platform != nullptr &&
         info_text(next.clGetPlatformInfo, platform, CL_PLATFORM_NAME) == "Portable Computing Language";
}

// The options that go to the driver. Only PoCL needs ours on a link or a binary, and Intel refuses it there.
class DriverOptions {
 public:
  explicit DriverOptions(const char* options) : given_(options) {}

  std::string given() const { return given_ != nullptr ? given_ : ""; }
  const char* get() const { return extended_.empty() ? given_ : extended_.c_str(); }
  // Returns whether it was not there yet.
  bool add_argument_info() {
    if (given().find(argument_info_option.substr(1)) == std::string::npos)
      extended_ = given().append(argument_info_option);
    return !extended_.empty();
  }

 private:
  const char* given_;
  std::string extended_;
};

// Returns the build to go back to if the driver refuses to start this one.
std::optional<Build> begin_build(cl_program program, DriverOptions& options, std::vector<Header> headers = {},
                                 const probe::ProgramSources& header_sources = {}) {
  const auto state = Programs::get().find(program);
  if (!state) return std::nullopt;
  Build previous = state->current();
  Build build = previous;
  Program& description = build.sources.program;
  const bool is_own_unit =
      !description.from_cached_binary && !description.linked && description.units.size() == 1;
  const bool is_source = is_own_unit && description.units.front().form == CodeFormat::source;
  if (is_own_unit) {
    Unit& unit = description.units.front();
    unit.options = options.given();
    unit.headers = std::move(headers);
    build.sources.blobs.insert(build.sources.blobs.end(), header_sources.blobs.begin(),
                               header_sources.blobs.end());
    if (is_source) add_included_files(unit, build.sources);
  }
  const bool needs_option =
      is_source || is_pocl(info<cl_context>(next.clGetProgramInfo, program, CL_PROGRAM_CONTEXT));
  build.has_added_option = needs_option && options.add_argument_info();
  state->replace(std::move(build));
  return previous;
}

bool is_failed_build(cl_int status) {
  return status == CL_BUILD_PROGRAM_FAILURE || status == CL_COMPILE_PROGRAM_FAILURE ||
         status == CL_LINK_PROGRAM_FAILURE;
}

void end_build(std::string_view call, cl_program program, cl_int status, bool may_still_run,
               std::optional<Build> previous) {
  const auto state = Programs::get().find(program);
  if (status == CL_SUCCESS) {
    if (state && !may_still_run) define_program(program, *state);
    return;
  }
  probe::FailedCall failure{.call = call, .code = status};
  if (is_failed_build(status)) failure.build_log = state ? build_log_of(program) : "";
  if (state && is_failed_build(status)) failure.program = define_program(program, *state);
  if (state && !is_failed_build(status) && previous) state->replace(std::move(*previous));
  probe::note(runtime(), failure);
}

using Notify = void(CL_CALLBACK*)(cl_program, void*);

cl_int CL_API_CALL build_program(cl_program program, cl_uint device_count, const cl_device_id* devices,
                                 const char* given, Notify notify, void* data) {
  DriverOptions options(given);
  std::optional<Build> previous;
  guarded([&] { previous = begin_build(program, options); });
  const cl_int status = next.clBuildProgram(program, device_count, devices, options.get(), notify, data);
  guarded([&] { end_build("clBuildProgram", program, status, notify != nullptr, std::move(previous)); });
  return status;
}

cl_int CL_API_CALL compile_program(cl_program program, cl_uint device_count, const cl_device_id* devices,
                                   const char* given, cl_uint header_count, const cl_program* header_programs,
                                   const char** header_names, Notify notify, void* data) {
  DriverOptions options(given);
  std::optional<Build> previous;
  guarded([&] {
    std::vector<Header> headers;
    probe::ProgramSources texts;
    for (cl_uint i = 0; header_programs != nullptr && header_names != nullptr && i < header_count; ++i) {
      if (header_names[i] == nullptr || !Programs::get().find(header_programs[i])) continue;
      headers.push_back({header_names[i], texts.keep(info_text(next.clGetProgramInfo, header_programs[i],
                                                               CL_PROGRAM_SOURCE))});
    }
    previous = begin_build(program, options, std::move(headers), texts);
  });
  const cl_int status = next.clCompileProgram(program, device_count, devices, options.get(), header_count,
                                              header_programs, header_names, notify, data);
  guarded([&] { end_build("clCompileProgram", program, status, notify != nullptr, std::move(previous)); });
  return status;
}

cl_program CL_API_CALL link_program(cl_context context, cl_uint device_count, const cl_device_id* devices,
                                    const char* given, cl_uint input_count, const cl_program* inputs,
                                    Notify notify, void* data, cl_int* status) {
  DriverOptions options(given);
  Build build;
  guarded([&] {
    Program& linked = build.sources.program;
    linked.linked = true;
    linked.link_options = options.given();
    for (cl_uint i = 0; inputs != nullptr && i < input_count; ++i) {
      const auto input = Programs::get().find(inputs[i]);
      const probe::ProgramSources part = input ? input->current().sources : probe::ProgramSources{};
      linked.units.insert(linked.units.end(), part.program.units.begin(), part.program.units.end());
      build.sources.blobs.insert(build.sources.blobs.end(), part.blobs.begin(), part.blobs.end());
    }
    build.has_added_option = given != nullptr && is_pocl(context) && options.add_argument_info();
  });
  cl_program program = next.clLinkProgram(context, device_count, devices, options.get(), input_count, inputs,
                                          notify, data, status);
  guarded([&] {
    if (program != nullptr) add(program, std::move(build));
    end_build("clLinkProgram", program, *status, notify != nullptr, std::nullopt);
  });
  return program;
}

cl_program CL_API_CALL create_from_binary(cl_context context, cl_uint count, const cl_device_id* devices,
                                          const size_t* sizes, const unsigned char** binaries,
                                          cl_int* binary_status, cl_int* status) {
  cl_program program =
      next.clCreateProgramWithBinary(context, count, devices, sizes, binaries, binary_status, status);
  if (program == nullptr) return program;
  guarded([&] {
    const std::string_view binary(reinterpret_cast<const char*>(binaries[0]), sizes[0]);
    auto recalled = probe::recall_binary(binary);
    add(program, recalled ? Build{std::move(recalled->sources), std::move(recalled->kernels)}
                          : build_of(CodeFormat::binary, std::string(binary)));
  });
  return program;
}

cl_program CL_API_CALL create_built_in(cl_context context, cl_uint count, const cl_device_id* devices,
                                       const char* names, cl_int* status) {
  cl_program program = next.clCreateProgramWithBuiltInKernels(context, count, devices, names, status);
  if (program != nullptr) guarded([&] { add(program, build_of(CodeFormat::built_in, names)); });
  return program;
}

// Binaries may lose the names of arguments, so those are remembered too.
std::vector<Kernel> describe_kernels(cl_program program) {
  cl_uint count = 0;
  next.clCreateKernelsInProgram(program, 0, nullptr, &count);
  std::vector<cl_kernel> handles(count);
  if (count == 0 || next.clCreateKernelsInProgram(program, count, handles.data(), nullptr) != CL_SUCCESS)
    return {};
  std::vector<Kernel> kernels;
  for (cl_kernel handle : handles) {
    kernels.push_back(describe_kernel(handle));
    next.clReleaseKernel(handle);
  }
  return kernels;
}

// An older release did not remember the access of images.
Kernel with_recalled_names(const Kernel& told, Kernel recalled) {
  for (size_t index = 0; index < recalled.parameters.size(); ++index) {
    std::string& access = recalled.parameters[index].access;
    if (access.empty()) access = told.parameters.at(index).access;
  }
  return recalled;
}

void remember_binaries(cl_program program, const unsigned char* const* binaries) {
  const auto state = Programs::get().find(program);
  if (!state) return;
  const Build build = state->current();
  const std::vector<Unit>& units = build.sources.program.units;
  if (std::ranges::all_of(units, [](const Unit& unit) { return unit.form == CodeFormat::binary; })) return;
  const auto kernels = build.recalled_kernels.empty() ? describe_kernels(program) : build.recalled_kernels;
  const auto sizes = info_list<size_t>(next.clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (binaries[i] == nullptr || sizes[i] == 0) continue;
    probe::remember_binary({reinterpret_cast<const char*>(binaries[i]), sizes[i]}, build.sources, kernels);
  }
}

cl_int CL_API_CALL get_program_info(cl_program program, cl_program_info name, size_t capacity, void* value,
                                    size_t* size) {
  const cl_int status = next.clGetProgramInfo(program, name, capacity, value, size);
  if (name == CL_PROGRAM_BINARIES && status == CL_SUCCESS && value != nullptr) {
    guarded([&] { remember_binaries(program, static_cast<const unsigned char* const*>(value)); });
  }
  return status;
}

cl_int CL_API_CALL get_build_info(cl_program program, cl_device_id device, cl_program_build_info name,
                                  size_t capacity, void* value, size_t* size) {
  std::optional<std::string> own_options;
  guarded([&] {
    const auto state = name == CL_PROGRAM_BUILD_OPTIONS ? Programs::get().find(program) : nullptr;
    if (!state || !state->current().has_added_option) return;
    std::string options = info_text(next.clGetProgramBuildInfo, program, device, name);
    if (const size_t at = options.rfind(argument_info_option); at != std::string::npos)
      own_options = options.erase(at, argument_info_option.size());
  });
  return own_options ? answer(*own_options, capacity, value, size)
                     : next.clGetProgramBuildInfo(program, device, name, capacity, value, size);
}

}  // namespace

std::shared_ptr<KnownKernel> define_kernel(cl_program program, cl_kernel kernel, std::string_view name) {
  auto state = Programs::get().find(program);
  if (!state) state = adopt_program(program);
  std::shared_ptr<SharedVariables> variables;
  {
    const std::lock_guard lock(state->mutex);
    if (const auto known = state->kernels.find(name); known != state->kernels.end()) return known->second;
    variables = state->variables;
  }
  Kernel description = describe_kernel(kernel);
  for (const Kernel& recalled : state->current().recalled_kernels) {
    if (recalled.name == description.name && recalled.parameters.size() == description.parameters.size())
      description = with_recalled_names(description, recalled);
  }
  auto defined = std::make_shared<KnownKernel>();
  const probe::Ref<Program> built = define_program(program, *state);
  defined->definition = probe::define(std::move(description), built);
  defined->substitute = variables->substitute_for(program, built);
  defined->variables = std::move(variables);
  const std::lock_guard lock(state->mutex);
  return state->kernels.emplace(name, std::move(defined)).first->second;
}

cl_program CreateFromIl::call(Function function, cl_context context, const void* code, size_t size,
                              cl_int* status) {
  cl_program program = function(context, code, size, status);
  if (program != nullptr)
    guarded(
        [&] { add(program, build_of(CodeFormat::intermediate, {static_cast<const char*>(code), size})); });
  return program;
}

cl_int Specialize::call(Function function, cl_program program, cl_uint constant, size_t size,
                        const void* value) {
  const cl_int status = function(program, constant, size, value);
  guarded([&] {
    const auto state = status == CL_SUCCESS ? Programs::get().find(program) : nullptr;
    if (!state) return;
    const std::lock_guard lock(state->mutex);
    for (Unit& unit : state->build.sources.program.units) {
      std::erase_if(unit.specializations,
                    [&](const Specialization& old) { return old.constant == constant; });
      unit.specializations.push_back({constant, {static_cast<const char*>(value), size}});
    }
  });
  return status;
}

void hook_programs(cl_icd_dispatch& table) {
  table.clCreateProgramWithSource = creation_hook<&cl_icd_dispatch::clCreateProgramWithSource, adopt_program>;
  table.clCreateProgramWithBinary = create_from_binary;
  table.clCreateProgramWithIL = [](auto... all) {
    return CreateFromIl::call(next.clCreateProgramWithIL, all...);
  };
  table.clCreateProgramWithBuiltInKernels = create_built_in;
  table.clSetProgramSpecializationConstant = [](auto... all) {
    return Specialize::call(next.clSetProgramSpecializationConstant, all...);
  };
  table.clBuildProgram = build_program;
  table.clCompileProgram = compile_program;
  table.clLinkProgram = link_program;
  table.clGetProgramInfo = get_program_info;
  table.clGetProgramBuildInfo = get_build_info;
  table.clRetainProgram = Programs::retain_hook<&cl_icd_dispatch::clRetainProgram>;
  table.clReleaseProgram = Programs::release_hook<&cl_icd_dispatch::clReleaseProgram>;
}

}  // namespace kautopsy::opencl
