#include "cuda/tasks.h"

#include <cstring>
#include <unordered_map>

#include "cuda/hooks.h"
#include "cuda_names/kernel_names.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::cuda {
namespace {

struct Slot {
  size_t offset = 0;
  size_t size = 0;
};

struct KnownKernel {
  probe::Ref<Kernel> kernel;
  std::vector<Slot> slots;
};
using KnownKernelRef = std::shared_ptr<const KnownKernel>;

struct Kernels {
  probe::Mutex mutex;
  std::unordered_map<CUfunction, KnownKernelRef> by_handle;
};

template <class Handle>
KnownKernelRef learn_kernel(Handle handle, CUresult (*name_of)(const char**, Handle),
                            CUresult (*slot_of)(Handle, size_t, size_t*, size_t*)) {
  const char* symbol = nullptr;
  if (name_of(&symbol, handle) != CUDA_SUCCESS || symbol == nullptr) return nullptr;
  auto known = std::make_shared<KnownKernel>();
  // The driver tells the number of parameters only by refusing the next index.
  Slot slot;
  CUresult result = CUDA_SUCCESS;
  while ((result = slot_of(handle, known->slots.size(), &slot.offset, &slot.size)) == CUDA_SUCCESS)
    known->slots.push_back(slot);
  if (result != CUDA_ERROR_INVALID_VALUE) return nullptr;
  known->kernel = probe::define(kernel_named(symbol, known->slots.size()), nullptr);
  return known;
}

KnownKernelRef kernel_of(CUfunction handle) {
  Kernels& kernels = probe::PerProcess<Kernels>::get();
  {
    const std::lock_guard lock(kernels.mutex);
    if (const auto found = kernels.by_handle.find(handle); found != kernels.by_handle.end())
      return found->second;
  }
  if (handle == nullptr) return nullptr;
  const RelaxedCapture relaxed;
  KnownKernelRef known = learn_kernel(handle, driver().cuFuncGetName, driver().cuFuncGetParamInfo);
  if (!known)
    known = learn_kernel(reinterpret_cast<CUkernel>(handle), driver().cuKernelGetName,
                         driver().cuKernelGetParamInfo);
  if (!known) return nullptr;
  const std::lock_guard lock(kernels.mutex);
  return kernels.by_handle.emplace(handle, std::move(known)).first->second;
}

std::string_view packed_parameters(void** extra) {
  const char* bytes = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) bytes = static_cast<const char*>(extra[1]);
    if (key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) size = static_cast<const size_t*>(extra[1]);
  }
  return bytes != nullptr && size != nullptr ? std::string_view(bytes, *size) : std::string_view();
}

void add_argument(std::string_view bytes, const Parameter& parameter, probe::LiveTask& task,
                  Regions* reached) {
  Argument& argument = task.arguments.emplace_back();
  if (bytes.empty()) return;
  const bool may_hold_pointers = parameter.dtype == DType::unknown;
  if (may_hold_pointers && bytes.size() == sizeof(uint64_t)) {
    uint64_t address = 0;
    std::memcpy(&address, bytes.data(), sizeof address);
    if (resolve_pointer(address, task, reached)) return;
    if (parameter.type.ends_with('*')) {
      argument.kind = address == 0 ? ArgumentKind::null : ArgumentKind::address;
      argument.offset = address;
      return;
    }
  }
  argument.kind = ArgumentKind::value;
  argument.bytes = bytes;
  if (may_hold_pointers && bytes.size() > sizeof(uint64_t)) resolve_inner_pointers(task, reached);
}

}  // namespace

void describe_launch(const KernelCall& call, probe::LiveTask& task, Regions* reached) {
  task.kind = TaskKind::launch;
  for (size_t axis = 0; axis < call.grid.size() && call.grid[0] != 0; ++axis) {
    task.global_size.push_back(uint64_t{call.grid[axis]} * call.block[axis]);
    task.local_size.push_back(call.block[axis]);
  }
  task.scratch_size = call.shared_size;
  const KnownKernelRef known = kernel_of(call.function);
  if (!known) {
    task.name = "an unnamed kernel";
    return;
  }
  task.kernel = task.refer_to(known->kernel);
  const std::string_view packed = call.parameters == nullptr ? packed_parameters(call.extra) : "";
  for (size_t index = 0; index < known->slots.size(); ++index) {
    const auto [offset, size] = known->slots[index];
    std::string_view bytes;
    if (call.parameters != nullptr && call.parameters[index] != nullptr) {
      bytes = {static_cast<const char*>(call.parameters[index]), size};
    } else if (offset + size <= packed.size()) {
      bytes = packed.substr(offset, size);
    }
    add_argument(bytes, known->kernel->parameters[index], task, reached);
  }
}

TransferCall transfer_of(const CUDA_MEMCPY3D& copy) {
  const auto start = [](CUmemorytype type, const void* host, CUdeviceptr device, size_t offset) -> uint64_t {
    if (type == CU_MEMORYTYPE_ARRAY) return 0;
    return (type == CU_MEMORYTYPE_HOST ? address_of(host) : device) + offset;
  };
  return {"copy",
          start(copy.dstMemoryType, copy.dstHost, copy.dstDevice,
                copy.dstXInBytes + ((copy.dstY + (copy.dstZ * copy.dstHeight)) * copy.dstPitch)),
          start(copy.srcMemoryType, copy.srcHost, copy.srcDevice,
                copy.srcXInBytes + ((copy.srcY + (copy.srcZ * copy.srcHeight)) * copy.srcPitch)),
          copy.WidthInBytes * copy.Height * copy.Depth};
}

void describe_transfer(const TransferCall& call, probe::LiveTask& task, Regions* reached) {
  task.kind = TaskKind::transfer;
  task.name = call.name;
  for (const uint64_t address : {call.destination, call.source}) {
    task.arguments.push_back({.kind = address != 0 ? ArgumentKind::address : ArgumentKind::null,
                              .offset = address,
                              .size = call.size});
    resolve_pointer(address, task, reached);
  }
}

void describe_origin(probe::LiveTask& task) {
  if (const probe::Parent* parent = probe::current_parent()) {
    task.parent = parent->op();
    task.stack = task.refer_to(parent->stack());
  }
  if (task.stack == 0) task.stack = task.refer_to(probe::current_stack());
}

void forget_kernels() {
  Kernels& kernels = probe::PerProcess<Kernels>::get();
  const std::lock_guard lock(kernels.mutex);
  kernels.by_handle.clear();
}

}  // namespace kautopsy::cuda
