#include "opencl/kernels.h"

#include <cstring>
#include <span>

#include "model/type_names.h"
#include "opencl/handle_table.h"
#include "opencl/memory.h"
#include "opencl/misuse.h"
#include "opencl/programs.h"
#include "opencl/reducer_programs.h"
#include "opencl/terms.h"
#include "probe/checks.h"

namespace kautopsy::opencl {
namespace {

using namespace std::string_view_literals;

// Setting an argument does not keep a buffer alive, so neither do we.
struct Binding {
  Argument argument;
  probe::Ref<Allocation> allocation;
  std::weak_ptr<probe::Memory> memory;
};

// Guarded by the table's lock.
struct KernelState : KernelExtras {
  std::vector<Binding> arguments;
  std::vector<Binding> indirect;
  Owned<cl_kernel> replaced;  // the one of the user's program, if this is of its substitute
};

using Kernels = HandleTable<cl_kernel, KernelState>;
using Samplers = HandleTable<cl_sampler, const std::string>;

std::string space_name(cl_kernel_arg_address_qualifier qualifier) {
  switch (qualifier) {
    case CL_KERNEL_ARG_ADDRESS_GLOBAL: return "global";
    case CL_KERNEL_ARG_ADDRESS_LOCAL: return "local";
    case CL_KERNEL_ARG_ADDRESS_CONSTANT: return "constant";
    case CL_KERNEL_ARG_ADDRESS_PRIVATE: return "private";
    default: return "";
  }
}

std::string access_name(cl_kernel_arg_access_qualifier qualifier) {
  switch (qualifier) {
    case CL_KERNEL_ARG_ACCESS_READ_ONLY: return "read_only";
    case CL_KERNEL_ARG_ACCESS_WRITE_ONLY: return "write_only";
    case CL_KERNEL_ARG_ACCESS_READ_WRITE: return "read_write";
    default: return "";
  }
}

// It may replace the kernel: see shared_variables.h.
void adopt_kernel(cl_program program, cl_kernel& kernel, std::string_view name) {
  auto state = probe::Pool<KernelState, &KernelState::arguments>::make();
  state->known = define_kernel(program, kernel, name);
  state->arguments.resize(state->known->definition->parameters.size());
  if (cl_program substitute = state->known->substitute) {
    cl_kernel other = next.clCreateKernel(substitute, std::string(name).c_str(), nullptr);
    if (other != nullptr) {
      state->replaced = owned(std::exchange(kernel, other), next.clReleaseKernel);
    } else {
      probe::unchecked(std::string(name),
                       "the driver made no kernel that shares the others' program-scope variables");
    }
  }
  Kernels::get().add(kernel, std::move(state));
}

void adopt_sampler(cl_sampler sampler) {
  const SamplerState state{
      info<cl_bool>(next.clGetSamplerInfo, sampler, CL_SAMPLER_NORMALIZED_COORDS),
      info<cl_addressing_mode>(next.clGetSamplerInfo, sampler, CL_SAMPLER_ADDRESSING_MODE),
      info<cl_filter_mode>(next.clGetSamplerInfo, sampler, CL_SAMPLER_FILTER_MODE)};
  Samplers::get().add(sampler, std::make_shared<const std::string>(to_text(state)));
}

void bind(Binding& binding, ArgumentKind kind, uint64_t offset = 0, uint64_t size = 0) {
  binding.argument.kind = kind;
  binding.argument.bytes.clear();
  binding.argument.allocation = 0;
  binding.argument.offset = offset;
  binding.argument.size = size;
  binding.allocation.reset();
  binding.memory.reset();
}

void bind_bytes(Binding& binding, ArgumentKind kind, std::string_view bytes) {
  bind(binding, kind);
  binding.argument.bytes.append(bytes);
}

void bind_memory(Binding& binding, const std::shared_ptr<ClMemory>& memory, uint64_t offset) {
  bind(binding, ArgumentKind::memory, offset);
  binding.argument.allocation = memory->allocation()->id;
  binding.allocation = memory->allocation();
  binding.memory = memory;
}

void bind_pointer(Binding& binding, const void* pointer) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  if (const auto memory = find_shared_memory(pointer)) {
    bind_memory(binding, memory, address - memory->allocation()->address);
  } else {
    bind(binding, pointer != nullptr ? ArgumentKind::address : ArgumentKind::null, address);
  }
}

// Where the driver does not tell the parameter's kind, a word that equals a live handle is taken for one.
bool bind_handle(Binding& binding, const Parameter& parameter, void* handle) {
  if (const auto memory =
          parameter.space != "private"sv ? find_memory(static_cast<cl_mem>(handle)) : nullptr) {
    bind_memory(binding, memory, 0);
    return true;
  }
  return Samplers::get().visit(static_cast<cl_sampler>(handle), [&](const std::string& text) {
    bind_bytes(binding, ArgumentKind::sampler, text);
    binding.argument.offset = reinterpret_cast<uint64_t>(handle);
  });
}

void bind_value(Binding& binding, const Parameter& parameter, size_t size, const void* value) {
  const bool is_memory = parameter.space == "global"sv || parameter.space == "constant"sv;
  void* handle = nullptr;
  if (value != nullptr && size == sizeof handle && (is_memory || parameter.dtype == DType::unknown)) {
    std::memcpy(static_cast<void*>(&handle), value, sizeof handle);
    if (bind_handle(binding, parameter, handle)) return;
  }
  if (is_memory) {
    bind(binding, handle == nullptr ? ArgumentKind::null : ArgumentKind::unset);
  } else if (value == nullptr) {
    bind(binding, ArgumentKind::scratch, 0, size);
  } else {
    bind_bytes(binding, ArgumentKind::value, {static_cast<const char*>(value), size});
  }
}

template <class Bind>
void set_binding(cl_kernel kernel, cl_uint index, const Bind& bind_it) {
  Kernels::get().visit(kernel, [&](KernelState& state) {
    if (index < state.arguments.size())
      bind_it(state.arguments[index], state.known->definition->parameters[index]);
  });
}

bool sets_dangling_handle(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  cl_mem handle = nullptr;
  if (value == nullptr || size != sizeof(cl_mem) || !probe::has_graves()) return false;
  bool is_memory = false;
  set_binding(kernel, index, [&](const Binding&, const Parameter& parameter) {
    is_memory = parameter.space == "global"sv || parameter.space == "constant"sv;
  });
  if (is_memory) std::memcpy(static_cast<void*>(&handle), value, sizeof(cl_mem));
  return is_memory && is_dangling("clSetKernelArg", handle);
}

cl_int CL_API_CALL set_argument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  bool is_refused = false;
  guarded([&] { is_refused = sets_dangling_handle(kernel, index, size, value); });
  if (is_refused) return CL_INVALID_MEM_OBJECT;
  const cl_int status = next.clSetKernelArg(kernel, index, size, value);
  if (status == CL_SUCCESS) {
    guarded([&] {
      set_binding(kernel, index, [&](Binding& binding, const Parameter& parameter) {
        bind_value(binding, parameter, size, value);
      });
    });
  }
  return status;
}

cl_int CL_API_CALL set_shared_argument(cl_kernel kernel, cl_uint index, const void* pointer) {
  const cl_int status = next.clSetKernelArgSVMPointer(kernel, index, pointer);
  if (status == CL_SUCCESS) guarded([&] { set_pointer_argument(kernel, index, pointer); });
  return status;
}

cl_int CL_API_CALL set_execution_info(cl_kernel kernel, cl_kernel_exec_info name, size_t size,
                                      const void* value) {
  const cl_int status = next.clSetKernelExecInfo(kernel, name, size, value);
  if (status != CL_SUCCESS || value == nullptr) return status;
  guarded([&] {
    Kernels::get().visit(kernel, [&](KernelState& state) {
      auto all = state.execution_info ? *state.execution_info : KernelExtras::ExecutionInfo();
      all[name].assign(static_cast<const char*>(value), size);
      state.execution_info = std::make_shared<const KernelExtras::ExecutionInfo>(std::move(all));
    });
    if (name != CL_KERNEL_EXEC_INFO_SVM_PTRS) return;
    std::vector<Binding> indirect;
    for (const void* pointer : std::span(static_cast<const void* const*>(value), size / sizeof(void*))) {
      bind_pointer(indirect.emplace_back(), pointer);
    }
    Kernels::get().visit(kernel, [&](KernelState& state) { state.indirect = std::move(indirect); });
  });
  return status;
}

cl_kernel CL_API_CALL create_kernel(cl_program program, const char* name, cl_int* status) {
  cl_kernel kernel = next.clCreateKernel(program, name, status);
  if (kernel != nullptr) guarded([&] { adopt_kernel(program, kernel, name); });
  return kernel;
}

cl_int CL_API_CALL create_all_kernels(cl_program program, cl_uint capacity, cl_kernel* kernels,
                                      cl_uint* count) {
  cl_uint unasked = 0;
  if (count == nullptr && kernels != nullptr) count = &unasked;
  const cl_int status = next.clCreateKernelsInProgram(program, capacity, kernels, count);
  if (status != CL_SUCCESS || kernels == nullptr) return status;
  guarded([&] {
    for (cl_kernel& kernel : std::span(kernels, std::min(capacity, *count))) {
      adopt_kernel(program, kernel, info_text(next.clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME));
    }
  });
  return status;
}

cl_kernel CL_API_CALL clone_kernel(cl_kernel original, cl_int* status) {
  cl_kernel clone = next.clCloneKernel(original, status);
  if (clone == nullptr) return clone;
  guarded([&] {
    auto copy = std::make_shared<KernelState>();
    if (Kernels::get().visit(original, [&](const KernelState& state) { *copy = state; }))
      Kernels::get().add(clone, copy);
  });
  return clone;
}

cl_int CL_API_CALL get_kernel_info(cl_kernel kernel, cl_kernel_info name, size_t capacity, void* value,
                                   size_t* size) {
  if (name == CL_KERNEL_PROGRAM) {
    guarded([&] {
      Kernels::get().visit(kernel, [&](const KernelState& state) {
        if (state.replaced) kernel = state.replaced.get();
      });
    });
  }
  return next.clGetKernelInfo(kernel, name, capacity, value, size);
}

void hold(const Binding& binding, probe::Flight& flight) {
  if (!binding.allocation) return;
  flight.task->refer_to(binding.allocation);
  auto memory = binding.memory.lock();
  if (!memory) return;
  memory->note_use(!memory->traits.is_read_only);
  const Allocation& allocation = *binding.allocation;
  if (allocation.kind == AllocationKind::shared && (allocation.flags & CL_MEM_SVM_ATOMICS) != 0)
    flight.may_talk_to_host = true;
  flight.memories.push_back(std::move(memory));
}

// PoCL renames the built-in functions with macros, which also catch a parameter called `step` or `length`.
std::string parameter_name(cl_kernel kernel, cl_uint index) {
  constexpr std::string_view prefix = "_cl_";
  std::string name = info_text(next.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME);
  if (!name.starts_with(prefix)) return name;
  auto* program = info<cl_program>(next.clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
  const bool is_in_source =
      info_text(next.clGetProgramInfo, program, CL_PROGRAM_SOURCE).find(name) != std::string::npos;
  return is_in_source ? name : name.substr(prefix.size());
}

}  // namespace

Kernel describe_kernel(cl_kernel kernel) {
  Kernel description{.name = info_text(next.clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME)};
  const auto count = info<cl_uint>(next.clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS);
  for (cl_uint index = 0; index < count; ++index) {
    Parameter& parameter = description.parameters.emplace_back();
    parameter.name = parameter_name(kernel, index);
    parameter.type = info_text(next.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
    parameter.space = space_name(info<cl_kernel_arg_address_qualifier>(next.clGetKernelArgInfo, kernel, index,
                                                                       CL_KERNEL_ARG_ADDRESS_QUALIFIER));
    parameter.access = access_name(info<cl_kernel_arg_access_qualifier>(
        next.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER));
    decode_type_name(parameter);
  }
  return description;
}

std::string known_kernel_name(cl_kernel kernel) {
  const auto state = Kernels::get().find(kernel);
  return state ? state->known->definition->name : "";
}

std::string known_parameter_name(cl_kernel kernel, cl_uint index) {
  std::string name;
  set_binding(kernel, index, [&](const Binding&, const Parameter& parameter) { name = parameter.name; });
  return name.empty() ? std::to_string(index) : name;
}

void set_pointer_argument(cl_kernel kernel, cl_uint index, const void* pointer, PointerSetter setter) {
  set_binding(kernel, index, [&](Binding& binding, const Parameter&) { bind_pointer(binding, pointer); });
  if (setter != nullptr)
    Kernels::get().visit(kernel, [&](KernelState& state) { state.set_pointer = setter; });
}

KernelExtras extras_of(cl_kernel kernel) {
  KernelExtras extras;
  if (!Kernels::get().visit(kernel, [&](const KernelExtras& state) { extras = state; }))
    throw probe::Uncheckable("it was released while it was being launched");
  return extras;
}

bool describe_launch(cl_kernel kernel, probe::Flight& flight) {
  return Kernels::get().visit(kernel, [&flight](const KernelState& state) {
    probe::LiveTask& task = *flight.task;
    task.kernel = task.refer_to(state.known->definition);
    for (const Binding& binding : state.arguments) {
      task.arguments.push_back(binding.argument);
      hold(binding, flight);
    }
    for (const Binding& binding : state.indirect) {
      if (binding.allocation) task.indirect_allocations.push_back(binding.allocation->id);
      hold(binding, flight);
    }
  });
}

void hook_kernels(cl_icd_dispatch& table) {
  table.clCreateKernel = create_kernel;
  table.clCreateKernelsInProgram = create_all_kernels;
  table.clCloneKernel = clone_kernel;
  table.clGetKernelInfo = get_kernel_info;
  table.clRetainKernel = Kernels::retain_hook<&cl_icd_dispatch::clRetainKernel>;
  table.clReleaseKernel = Kernels::release_hook<&cl_icd_dispatch::clReleaseKernel>;
  table.clSetKernelArg = set_argument;
  table.clSetKernelArgSVMPointer = set_shared_argument;
  table.clSetKernelExecInfo = set_execution_info;
  table.clCreateSampler = creation_hook<&cl_icd_dispatch::clCreateSampler, adopt_sampler>;
  table.clCreateSamplerWithProperties =
      creation_hook<&cl_icd_dispatch::clCreateSamplerWithProperties, adopt_sampler>;
  table.clRetainSampler = Samplers::retain_hook<&cl_icd_dispatch::clRetainSampler>;
  table.clReleaseSampler = Samplers::release_hook<&cl_icd_dispatch::clReleaseSampler>;
}

}  // namespace kautopsy::opencl
