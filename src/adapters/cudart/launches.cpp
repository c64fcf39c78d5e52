#include <cstring>

#include "base/error.h"
#include "cudart/descriptions.h"
#include "cudart/device.h"
#include "cudart/properties.h"

namespace kautopsy::cudart {
namespace {

using threads::KernelCode;

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_size;
  cudaStream_t stream;
};

// The arguments of one launch may make another.
struct Configurations {
  std::array<Configuration, 16> pending;
  size_t count = 0;
};

Configurations& configurations() {
  thread_local Configurations own;
  return own;
}

std::map<const KernelCode*, size_t>& raised_shared_limits() {
  static auto* const limits = new std::map<const KernelCode*, size_t>;
  return *limits;
}

const KernelCode& kernel_of(const void* stub) {
  const KernelCode* kernel = threads::kernel_with_stub(stub);
  require(kernel != nullptr, cudaErrorInvalidDeviceFunction);
  return *kernel;
}

size_t static_shared_size(const KernelCode& kernel) {
  size_t size = 0;
  for (const threads::Variable* variable : kernel.shared.all())
    size += variable->object != nullptr ? variable->size : 0;
  return size;
}

size_t most_dynamic_shared(const KernelCode& kernel) {
  const auto raised = raised_shared_limits().find(&kernel);
  if (raised != raised_shared_limits().end()) return raised->second;
  return properties().sharedMemPerBlock -
         std::min(properties().sharedMemPerBlock, static_shared_size(kernel));
}

uint64_t most_threads(const KernelCode& kernel) {
  return kernel.max_threads != 0 ? kernel.max_threads : properties().maxThreadsPerBlock;
}

uint64_t resident_blocks(const KernelCode& kernel, uint64_t block_size, size_t dynamic_shared) {
  const cudaDeviceProp& all = properties();
  if (block_size == 0 || block_size > most_threads(kernel)) return 0;
  return std::min<uint64_t>(
      {threads::blocks_per_multiprocessor,
       threads::threads_per_multiprocessor / threads::round_up(block_size, threads::warp_size),
       all.sharedMemPerMultiprocessor /
           (static_shared_size(kernel) + dynamic_shared + all.reservedSharedMemPerBlock)});
}

cudaError_t launch(const char* name, const void* stub, const Configuration& how, void** arguments,
                   bool is_cooperative) {
  return call(name, [&] {
    device().submit(device().stream(how.stream),
                    launch_command(stub, how.grid, how.block, arguments, how.shared_size, is_cooperative));
  });
}

}  // namespace

void check_sizes(const LaunchCommand& launch) {
  const cudaDeviceProp& most = properties();
  bool fits = true;
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    fits = fits && launch.grid.at(axis) - 1 < static_cast<uint32_t>(most.maxGridSize[axis]) &&
           launch.block.at(axis) - 1 < static_cast<uint32_t>(most.maxThreadsDim[axis]);
  }
  if (!fits ||
      launch.block[0] * launch.block[1] * launch.block[2] > static_cast<uint32_t>(most.maxThreadsPerBlock))
    throw Error{cudaErrorInvalidConfiguration, name_of(*launch.kernel)};
}

LaunchCommand launch_command(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_size,
                             bool is_cooperative) {
  const KernelCode& kernel = kernel_of(stub);
  const auto insist = [&](bool holds, cudaError_t code) {
    if (!holds) throw Error{code, name_of(kernel)};
  };
  LaunchCommand command{&kernel,
                        {grid.x, grid.y, grid.z},
                        {block.x, block.y, block.z},
                        static_cast<uint32_t>(shared_size),
                        is_cooperative};
  check_sizes(command);
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  insist(threads <= most_threads(kernel) && shared_size <= most_dynamic_shared(kernel),
         cudaErrorInvalidValue);
  insist(!is_cooperative || uint64_t{grid.x} * grid.y * grid.z <=
                                threads::multiprocessors * resident_blocks(kernel, threads, shared_size),
         cudaErrorCooperativeLaunchTooLarge);
  insist(arguments != nullptr || kernel.parameters.count == 0, cudaErrorInvalidValue);
  for (const threads::ParameterCode& parameter : kernel.parameters.all()) {
    command.arguments.resize(parameter.offset);
    command.arguments.append(static_cast<const char*>(*arguments++), parameter.size);
  }
  return command;
}

extern "C" {

void kautopsy_sim_register(const threads::UnitCode* unit) {
  if (unit->version != threads::contract_version) {
    probe::say("this program was built by another release of `kautopsy nvcc`: build it again");
    _exit(exit_status::internal_failure);
  }
  threads::add_unit(*unit);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming): Clang
// calls these
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_size, cudaStream_t stream) {
  auto& [pending, count] = configurations();
  pending.at(count++ % pending.size()) = {grid, block, shared_size, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_size, cudaStream_t* stream) {
  auto& [pending, count] = configurations();
  const Configuration& last = pending.at(--count % pending.size());
  std::tie(*grid, *block, *shared_size, *stream) =
      std::tie(last.grid, last.block, last.shared_size, last.stream);
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_size,
                             cudaStream_t stream) {
  return launch(__func__, stub, {grid, block, shared_size, stream}, arguments, false);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        size_t shared_size, cudaStream_t stream) {
  return launch(__func__, stub, {grid, block, shared_size, stream}, arguments, true);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  if (config == nullptr) return end_call(__func__, {cudaErrorInvalidValue});
  bool is_cooperative = false;
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == cudaLaunchAttributeClusterDimension)
      return end_call(__func__, {cudaErrorNotSupported});
    if (attribute.id == cudaLaunchAttributeCooperative) is_cooperative = attribute.val.cooperative != 0;
  }
  return launch(__func__, stub, {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream},
                arguments, is_cooperative);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return call(__func__, [&] {
    const KernelCode& kernel = kernel_of(stub);
    given(attributes) = {.sharedSizeBytes = static_shared_size(kernel),
                         .localSizeBytes = kernel.local_size,
                         .maxThreadsPerBlock = static_cast<int>(most_threads(kernel)),
                         .numRegs = 32,
                         .ptxVersion = 80,
                         .binaryVersion = 80,
                         .maxDynamicSharedSizeBytes = static_cast<int>(most_dynamic_shared(kernel)),
                         .preferredShmemCarveout = -1};
  });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return call(__func__, [&] {
    const KernelCode& kernel = kernel_of(stub);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    require(value >= 0 && value + static_shared_size(kernel) <= properties().sharedMemPerBlockOptin);
    raised_shared_limits()[&kernel] = value;
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* stub) {
  return call(__func__, [&] { given(name) = kernel_of(stub).symbol; });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void* stub, int threads,
                                                          size_t dynamic_shared) {
  return call(__func__, [&] {
    given(count) = static_cast<int>(resident_blocks(kernel_of(stub), threads, dynamic_shared));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* count, const void* stub, int threads,
                                                                   size_t dynamic_shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(count, stub, threads, dynamic_shared);
}
}

}  // namespace kautopsy::cudart
