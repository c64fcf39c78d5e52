// `kautopsy replay` starts the file that has the kernel, and this runs the launch in the place of its main().
#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/printable.h"
#include "config/instrumenter.h"
#include "cudart/allocations.h"
#include "cudart/device.h"
#include "store/capture_file.h"

namespace kautopsy::cudart {
namespace {

// Each gets its old address where that is possible, since pointers may lie in structs and in memory.
std::map<Id, uint64_t> restore_memory(const store::CaptureFile& file) {
  std::map<Id, uint64_t> addresses;
  for (const Storage& storage : file.capture().storages) {
    const Allocation& allocation = file.allocation(storage.allocation);
    void* pointer = allocate(allocation.size, threads::Space::global, allocation.address);
    addresses[allocation.id] = reinterpret_cast<uint64_t>(pointer);
    std::string bytes =
        storage.input_blob.empty() ? "" : file.blobs().read(storage.input_blob, allocation.size);
    bytes.resize(allocation.size);
    Stream& stream = device().stream(nullptr);
    device().submit(stream, copy_command(rows_at(pointer), rows_at(bytes.data()), {bytes.size(), 1, 1}));
    device().wait_for(stream);
  }
  return addresses;
}

LaunchCommand launch_of(const store::CaptureFile& file, const threads::KernelCode& kernel) {
  const Task& task = file.task();
  if (task.arguments.size() != kernel.parameters.count)
    throw InputError("the kernel now has other parameters");
  const std::map<Id, uint64_t> addresses = restore_memory(file);
  LaunchCommand launch{
      .kernel = &kernel, .shared_size = static_cast<uint32_t>(task.scratch_size), .is_cooperative = true};
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    launch.block.at(axis) = static_cast<uint32_t>(task.local_size.at(axis));
    launch.grid.at(axis) =
        static_cast<uint32_t>(task.global_size.at(axis) / std::max(launch.block.at(axis), 1U));
  }
  check_sizes(launch);
  for (size_t index = 0; index < task.arguments.size(); ++index) {
    const Argument& argument = task.arguments[index];
    const uint64_t address =
        argument.offset + (argument.kind == ArgumentKind::memory ? addresses.at(argument.allocation) : 0);
    const std::string bytes = argument.kind == ArgumentKind::value
                                  ? argument.bytes
                                  : std::string(reinterpret_cast<const char*>(&address), sizeof address);
    if (bytes.size() != kernel.parameters.all()[index].size)
      throw InputError("the kernel now has other parameters");
    launch.arguments.resize(kernel.parameters.all()[index].offset);
    launch.arguments += bytes;
  }
  return launch;
}

// False if the kernel is in a file that has not been loaded yet.
bool replay(const std::string& folder) {
  const store::CaptureFile file(folder);
  const auto kernels = threads::kernels_named(file.kernel().symbol);
  if (kernels.empty()) return false;
  if (kernels.size() > 1) throw InputError("several source files have a kernel of its name");
  const std::lock_guard lock(api_mutex());
  device().submit(device().stream(nullptr), launch_of(file, *kernels.front()));
  device().reset();
  return true;
}

[[noreturn]] void give_up(const std::string& reason) {
  probe::say("the launch cannot be replayed: " + printable(reason));
  _exit(exit_status::bad_input);
}

}  // namespace

extern "C" void kautopsy_sim_start() {
  const auto folder = environment_variable(simulator_replay_variable);
  try {
    if (folder && replay(*folder)) std::exit(0);
  } catch (const Error& error) {
    give_up(cudaGetErrorName(error.code));
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

}  // namespace kautopsy::cudart
