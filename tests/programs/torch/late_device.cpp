// A device that is late as a GPU is. Its numbers are computed at once, on the CPU, but all that the host can
// see of them comes in the order of a stream, from a thread: copies, faults, hangs. accelerator.py is its
// Python side.
#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#ifndef BACKEND
#define BACKEND PrivateUse1
#endif

namespace {

constexpr auto type = c10::DeviceType::BACKEND;
const c10::Device device(type, 0);
constexpr size_t stream_count = 4;

struct Stream {
  std::deque<std::function<bool()>> tasks;  // each returns whether it has ended
  uint64_t queued = 0;
  uint64_t ended = 0;
};

struct Launch {
  c10::OperatorHandle op;
  torch::jit::Stack arguments;
  torch::jit::Stack results;
};

struct Machine {
  std::mutex mutex;
  std::condition_variable changed;
  std::array<Stream, stream_count> streams;
  bool is_held = false;  // nothing runs until the host next waits
  bool can_wait_for_streams = true;
  std::string fault;
  bool runs_on = false;  // after a fault, which then shows only when a wait has ended
  int64_t kernels = 0;
  int64_t copies = 0;

  std::mutex memory_mutex;
  std::multimap<size_t, void*> cached;
  std::map<void*, size_t> sizes;
  size_t used = 0;
  size_t peak = 0;

  std::vector<std::vector<Launch>> graphs;
  bool is_capturing = false;
  std::map<std::string, std::string> spoiled;  // by operator
  std::array<char, 4096> unmapped{};           // a kernel that touches it faults
};

Machine& machine = *new Machine;
thread_local int64_t current_stream;
thread_local bool is_in_kernel;

bool has_stopped() { return !machine.fault.empty() && !machine.runs_on; }

void work() {
  std::unique_lock lock(machine.mutex);
  for (;;) {
    bool has_moved = false;
    for (Stream& stream : machine.streams) {
      if (machine.is_held || has_stopped() || stream.tasks.empty() || !stream.tasks.front()()) continue;
      stream.tasks.pop_front();
      ++stream.ended;
      has_moved = true;
    }
    has_moved ? machine.changed.notify_all() : machine.changed.wait(lock);
  }
}

void check_health() { TORCH_CHECK(machine.fault.empty(), machine.fault); }

void enqueue(int64_t stream, std::function<bool()> task) {
  static const bool has_worker = (std::thread(work).detach(), true);
  const std::lock_guard lock(machine.mutex);
  machine.streams.at(stream).tasks.push_back(std::move(task));
  ++machine.streams.at(stream).queued;
  machine.changed.notify_all();
}

void launch(int64_t& counter, std::function<bool()> task) {
  {
    const std::lock_guard lock(machine.mutex);
    if (has_stopped()) check_health();
    ++counter;
  }
  enqueue(current_stream, std::move(task));
}

void launch_faulting(const char* what) {
  launch(machine.kernels, [=] {
    machine.fault = std::string("late error: ") + what + "\nIt may have been reported at a later call.";
    return true;
  });
}

void wait_for(int64_t stream) {
  std::unique_lock lock(machine.mutex);
  TORCH_CHECK(!machine.is_capturing, "a wait cannot be captured");
  machine.is_held = false;
  machine.changed.notify_all();
  const uint64_t queued = machine.streams.at(stream).queued;
  machine.changed.wait(lock, [&] { return has_stopped() || machine.streams.at(stream).ended >= queued; });
  check_health();
}

struct CachingAllocator : at::Allocator {
  static void release(void* data) {
    const std::lock_guard lock(machine.memory_mutex);
    machine.used -= machine.sizes[data];
    machine.cached.emplace(machine.sizes[data], data);
  }

  at::DataPtr allocate(size_t size) override {
    size = (size / 512 + 1) * 512;
    const std::lock_guard lock(machine.memory_mutex);
    auto cached = machine.cached.extract(size);
    void* data = cached ? cached.mapped() : std::aligned_alloc(512, size);
    machine.sizes[data] = size;
    machine.peak = std::max(machine.peak, machine.used += size);
    return {data, data, release, device};
  }

  void copy_data(void* to, const void* from, size_t size) const override { std::memcpy(to, from, size); }
};

CachingAllocator allocator;
REGISTER_ALLOCATOR(type, &allocator)

struct Event {
  int64_t stream;
  uint64_t position;
};

struct Guard : c10::impl::NoOpDeviceGuardImpl<type> {
  static c10::Stream numbered(int64_t id) { return c10::Stream(c10::Stream::UNSAFE, device, id); }

  c10::Device getDevice() const override { return device; }
  c10::Device exchangeDevice(c10::Device /*other*/) const override { return device; }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override { return numbered(current_stream); }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override { return numbered(0); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return numbered(std::exchange(current_stream, stream.id()));
  }
  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    const std::lock_guard lock(machine.mutex);
    delete static_cast<Event*>(
        std::exchange(*event, new Event{stream.id(), machine.streams.at(stream.id()).queued}));
  }
  void block(void* event, const c10::Stream& stream) const override {
    enqueue(stream.id(), [awaited = *static_cast<Event*>(event)] {
      return machine.streams.at(awaited.stream).ended >= awaited.position;
    });
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    machine.can_wait_for_streams ? wait_for(stream.id())
                                 : DeviceGuardImplInterface::synchronizeStream(stream);
  }
};
const c10::impl::DeviceGuardImplRegistrar guard(type, new Guard);

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetDefaultCPUAllocator(); }
  bool isPinnedPtr(const void* /*data*/) const override { return true; }
};
const bool has_hooks = type == at::kPrivateUse1 && (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

// GradScaler needs a single number of that type.
at::ScalarType supported(std::optional<at::ScalarType> dtype, at::IntArrayRef sizes) {
  TORCH_CHECK(dtype != at::kDouble || c10::multiply_integers(sizes) <= 1, "the late device has no float64");
  return c10::dtype_or_default(dtype);
}

const c10::DispatchKeySet keys(c10::DispatchKey::BACKEND);

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*is_pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &allocator, keys, supported(dtype, sizes), format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                         std::optional<bool> /*is_pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, &allocator, keys, supported(dtype, sizes));
}

const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef sizes,
                         std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() == sizes) return tensor;
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_storage_keep_dtype(empty(sizes, tensor.scalar_type(), {}, {}, {}, format).storage());
  impl.set_storage_offset(0);
  impl.set_sizes_contiguous(sizes);
  return tensor;
}

at::Tensor& set_storage(at::Tensor& tensor, c10::Storage storage, int64_t offset, at::IntArrayRef sizes,
                        at::IntArrayRef strides) {
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

at::Tensor on_host(const at::Tensor& tensor) {
  return tensor.is_cpu()
             ? tensor
             : at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

// The first result of a spoiled operator is wrong, in a way that kernels of new devices often are.
void spoil(const std::string& way, at::Tensor result) {
  result = on_host(result);
  if (way == "scale") result.mul_(1.01);
  if (way == "tail") result.select(-1, -1).zero_();
  if (way == "element") result.select(0, 1).select(-1, 2).add_(1);
  if (way == "half") result.copy_(result.to(at::kBFloat16));
  if (way == "layout") result.copy_(result.mT().reshape(result.sizes()).clone());
  if (way == "lost") result.zero_();
}

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const bool lands_later = !is_in_kernel && to.is_cpu() && non_blocking && to.is_contiguous();
  if (lands_later) {
    const at::Tensor numbers = at::empty_like(to).copy_(on_host(from));
    launch(machine.copies,
           [to = to.data_ptr(), bytes = std::string(static_cast<char*>(numbers.data_ptr()), to.nbytes())] {
             std::memcpy(to, bytes.data(), bytes.size());
             return true;
           });
    return to;
  }
  if (!is_in_kernel) launch(machine.copies, [] { return true; });
  if (!is_in_kernel && to.is_cpu()) wait_for(current_stream);
  if (to.numel() > 0) on_host(to).copy_(on_host(from));
  const auto way = machine.spoiled.find("upload");
  if (!is_in_kernel && from.is_cpu() && way != machine.spoiled.end()) spoil(way->second, to);
  return to;
}

at::Tensor& copy_into(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  ::copy(from, to, non_blocking);
  return to;
}

at::Tensor copy_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return ::copy(from, to.is_cpu() ? to : ::resize(to, from.sizes(), {}), false);
}

at::Scalar item(const at::Tensor& tensor) {
  if (!is_in_kernel) wait_for(current_stream);
  return on_host(tensor).item();
}

bool is_unmapped(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().has_storage() &&
         value.toTensor().storage().data() == machine.unmapped.data();
}

// What the CPU refuses, such as an index out of range, is an assert here. The results then come from zeros.
void run_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (is_in_kernel) return at::native::cpu_fallback(op, stack);
  const size_t start = stack->size() - op.schema().arguments().size();
  const torch::jit::Stack arguments(stack->begin() + start, stack->end());
  const char* fault = std::ranges::any_of(arguments, is_unmapped) ? "an illegal memory access" : nullptr;
  {
    is_in_kernel = true;
    const std::unique_ptr<bool, void (*)(bool*)> leave(&is_in_kernel, [](bool* flag) { *flag = false; });
    try {
      at::native::cpu_fallback(op, stack);
    } catch (const c10::Error&) {
      if (op.schema().name() != "aten::index_select" && op.schema().name() != "aten::_assert_async") throw;
      fault = "device-side assert triggered";
      stack->resize(start);
      if (!op.schema().returns().empty()) {
        stack->insert(stack->end(), arguments.begin(), arguments.end());
        stack->back() = at::zeros_like(arguments.back().toTensor());
        at::native::cpu_fallback(op, stack);
      }
    }
    const auto way = machine.spoiled.find(op.schema().name());
    if (way != machine.spoiled.end()) spoil(way->second, stack->at(start).toTensor());
  }
  if (machine.is_capturing) {
    machine.graphs.back().push_back({op, arguments, {stack->begin() + start, stack->end()}});
  } else if (fault != nullptr) {
    launch_faulting(fault);
  } else {
    launch(machine.kernels, [] { return true; });
  }
}

// As in NCCL, only a stream ever waits for an exchange, and the backend does not keep its work. None ends.
struct StuckBackend : c10d::Backend {
  struct Work : c10d::Work {
    bool wait(std::chrono::milliseconds /*timeout*/) override {
      enqueue(current_stream, [] { return false; });
      return true;
    }
  };
  using Tensors = std::vector<at::Tensor>;
  using WorkRef = c10::intrusive_ptr<c10d::Work>;

  StuckBackend(int rank, int size) : Backend(rank, size) {}

  WorkRef send(Tensors& /*tensors*/, int /*to*/, int /*tag*/) override { return c10::make_intrusive<Work>(); }

  WorkRef allreduce(Tensors& /*tensors*/, const c10d::AllreduceOptions& options) override {
    const auto work = c10::make_intrusive<Work>();
    if (options.asyncOp) return work;
    work->wait({});
    return nullptr;
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(aten, BACKEND, library) {
  library.impl("copy_", copy_into);
  library.impl("empty.memory_format", empty).impl("empty_strided", empty_strided).impl("resize_", resize);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("_copy_from", copy)
      .impl("_copy_from_and_resize", copy_and_resize)
      .impl("_local_scalar_dense", item);
  library.impl("as_strided", at::native::as_strided_tensorimpl).impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias).impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
}

TORCH_LIBRARY_IMPL(_, BACKEND, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_kernel>());
}

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m){KERNEL_PRIVATEUSEONE(linear, lower_precision_fp)}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

// These are no operators, like the functions of torch.cuda.
extern "C" {

const char* late_synchronize() {
  static thread_local std::string problem;
  try {
    for (size_t stream = 0; stream < stream_count; ++stream) wait_for(stream);
    return nullptr;
  } catch (const c10::Error& error) {
    return problem.assign(error.what_without_backtrace()).c_str();
  }
}

void late_hold() {
  const std::lock_guard lock(machine.mutex);
  machine.is_held = true;
}

void late_join_world() {
  const auto world = c10d::resolve_process_group("0");
  world->setBackend(type, c10d::ProcessGroup::CUSTOM,
                    c10::make_intrusive<StuckBackend>(world->getRank(), world->getSize()));
}

void late_spoil(const char* op, const char* way) { machine.spoiled[op] = way; }
void late_mend() { machine.spoiled.clear(); }

void late_run_on_after_faults() { machine.runs_on = true; }

void late_refuse_waits_for_streams() { machine.can_wait_for_streams = false; }

void late_launch_faulting() { launch_faulting("an illegal memory access"); }

void late_launch_endless() {
  launch(machine.kernels, [] { return false; });
}

void late_set_stream(int64_t stream) { current_stream = stream; }
void* late_unmapped() { return machine.unmapped.data(); }
int64_t late_tasks() { return machine.kernels + machine.copies; }
int64_t late_take_peak() { return std::exchange(machine.peak, machine.used); }

int64_t late_begin_capture() {
  machine.is_capturing = true;
  machine.graphs.emplace_back();
  return machine.graphs.size() - 1;
}

// Returns how many kernels the graph has.
int64_t late_end_capture() {
  machine.is_capturing = false;
  return machine.graphs.back().size();
}

void late_replay(int64_t graph) {
  const c10::InferenceMode below_autograd;
  for (const Launch& launch : machine.graphs.at(graph)) {
    torch::jit::Stack stack = launch.arguments;
    run_kernel(launch.op, &stack);
    for (size_t index = 0; index < stack.size(); ++index)
      on_host(launch.results[index].toTensor()).copy_(on_host(stack[index].toTensor()));
  }
}
}
