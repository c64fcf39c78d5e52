#include "cudart/descriptions.h"

#include <cstring>
#include <unordered_map>

#include "cuda_names/kernel_names.h"
#include "cudart/allocations.h"
#include "probe/probe.h"
#include "probe/programs.h"

namespace kautopsy::cudart {
namespace {

using threads::KernelCode;
using threads::ParameterCode;

struct Kernels {
  probe::Mutex mutex;
  std::unordered_map<const KernelCode*, probe::Ref<Kernel>> defined;
  std::unordered_map<Id, const KernelCode*> codes;
};

// A replay finds the kernel in the file that has it.
probe::Ref<Program> program_of(const KernelCode& code) {
  probe::ProgramSources sources;
  const auto module = probe::module_at(reinterpret_cast<uint64_t>(code.plain));
  sources.program.units.push_back(
      {.form = CodeFormat::binary, .blob = sources.keep(module ? module->path : "")});
  sources.program.has_variables = (code.flags & KernelCode::uses_variables) != 0;
  return probe::define(sources);
}

probe::Ref<Kernel> kernel_for(const KernelCode& code) {
  Kernels& kernels = probe::PerProcess<Kernels>::get();
  const std::lock_guard lock(kernels.mutex);
  probe::Ref<Kernel>& known = kernels.defined[&code];
  if (known) return known;
  Kernel kernel = cuda::kernel_named(code.symbol, code.parameters.count);
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    const ParameterCode& given = code.parameters.all()[index];
    Parameter& parameter = kernel.parameters[index];
    if (given.object != nullptr && *given.object->name != '\0') parameter.name = given.object->name;
    if (parameter.type.empty()) parameter.type = given.type;
    if ((given.flags & ParameterCode::is_pointer) != 0) parameter.space = "global";
    parameter.dtype = static_cast<DType>(given.dtype);
    parameter.lanes = static_cast<uint32_t>(given.lanes);
  }
  known = probe::define(std::move(kernel), program_of(code));
  kernels.codes[known->id] = &code;
  return known;
}

// Returns its allocation, or 0.
Id hold(const threads::Region* region, probe::Flight& flight) {
  const Allocated* allocated = region != nullptr ? allocated_as(*region) : nullptr;
  if (allocated == nullptr || !allocated->memory) return 0;
  if (!flight.memory(allocated->allocation->id)) flight.memories.push_back(allocated->memory);
  return flight.task->refer_to(allocated->allocation);
}

Argument pointer_argument(uint64_t address, uint64_t size, probe::Flight& flight) {
  const RegionRef region = threads::regions().around(threads::untagged(address));
  if (const Id allocation = hold(region.get(), flight))
    return {.kind = ArgumentKind::memory,
            .allocation = allocation,
            .offset = threads::untagged(address) - region->begin,
            .size = size};
  return {.kind = address != 0 ? ArgumentKind::address : ArgumentKind::null, .offset = address, .size = size};
}

void describe_launch(const LaunchCommand& launch, probe::Flight& flight) {
  probe::LiveTask& task = *flight.task;
  task.kernel = task.refer_to(kernel_for(*launch.kernel));
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    task.global_size.push_back(uint64_t{launch.grid.at(axis)} * launch.block.at(axis));
    task.local_size.push_back(launch.block.at(axis));
  }
  task.scratch_size = launch.shared_size;
  for (const ParameterCode& parameter : launch.kernel->parameters.all()) {
    if (uint64_t address = 0; (parameter.flags & ParameterCode::is_pointer) != 0) {
      std::memcpy(&address, launch.arguments.data() + parameter.offset, sizeof address);
      task.arguments.push_back(pointer_argument(address, 0, flight));
    } else {
      task.arguments.push_back(
          {.kind = ArgumentKind::value, .bytes = launch.arguments.substr(parameter.offset, parameter.size)});
    }
  }
  const Config& config = probe::process_config();
  const bool needs_all_memory = probe::is_watching() || config.snapshot || !config.capture.empty();
  if (!needs_all_memory || (launch.kernel->flags & KernelCode::follows_pointers) == 0) return;
  for (const RegionRef& region : threads::regions().all()) {
    const Allocated* allocated = allocated_as(*region);
    if (allocated != nullptr && allocated->memory && !flight.memory(allocated->allocation->id))
      task.indirect_allocations.push_back(hold(region.get(), flight));
  }
}

}  // namespace

std::string name_of(const KernelCode& kernel) { return cuda::kernel_named(kernel.symbol, 0).name; }

bool describe(const Command& command, probe::Flight& flight) {
  probe::LiveTask& task = *flight.task;
  if (const auto* launch = std::get_if<LaunchCommand>(&command)) {
    task.kind = TaskKind::launch;
    describe_launch(*launch, flight);
    return true;
  }
  if (const auto* transfer = std::get_if<TransferCommand>(&command)) {
    const bool fills = !transfer->pattern.empty();
    task.kind = TaskKind::transfer;
    task.name = fills ? "cudaMemset" : "cudaMemcpy";
    flight.effect = fills ? probe::Effect::fill : probe::Effect::move;
    task.arguments.push_back(pointer_argument(transfer->to.address, transfer->span_of(transfer->to), flight));
    task.arguments.push_back(
        fills ? Argument{.kind = ArgumentKind::value, .bytes = transfer->pattern}
              : pointer_argument(transfer->from.address, transfer->span_of(transfer->from), flight));
    return true;
  }
  const auto* host = std::get_if<HostCommand>(&command);
  task.kind = TaskKind::host_function;
  task.name = "a host function";
  return host != nullptr && host->is_the_programs;
}

Signature signature_of_kernel(const Kernel& kernel) {
  Kernels& kernels = probe::PerProcess<Kernels>::get();
  const std::lock_guard lock(kernels.mutex);
  const KernelCode& code = *kernels.codes.at(kernel.id);
  const auto has = [&](uint64_t flag) { return (code.flags & flag) != 0; };
  Carried stores{has(KernelCode::has_nan), has(KernelCode::has_posinf), has(KernelCode::has_neginf), false,
                 true};
  for (uint32_t index = 0; index < code.parameters.count; ++index)
    (kernel.parameters[index].space.empty() ? stores.scalars : stores.memories).push_back(index);
  Signature signature{.kernel = kernel.name, .follows_pointers = has(KernelCode::follows_pointers)};
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    const Parameter& parameter = kernel.parameters[index];
    const uint64_t flags = code.parameters.all()[index].flags;
    ParameterUse& use = signature.parameters.emplace_back(parameter.name, (flags & ParameterCode::reads) != 0,
                                                          (flags & ParameterCode::writes) != 0);
    use.stores = stores;
    use.element_size = size_of(parameter.dtype) * parameter.lanes;
    if (use.element_size != 0) use.fields.push_back({.dtype = parameter.dtype, .lanes = parameter.lanes});
  }
  return signature;
}

}  // namespace kautopsy::cudart
