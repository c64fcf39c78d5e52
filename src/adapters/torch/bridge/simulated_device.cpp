// Lets "cuda" tensors live on the CPU. They are ordinary tensors of the CPU, whose storages have a mark, and
// the Python side makes those say that they are on "cuda". This is a library of its own, built only for
// --simulate.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/empty_ops.h>
#include <ATen/ops/empty_strided_ops.h>
#include <ATen/ops/tril_indices_ops.h>
#include <ATen/ops/triu_indices_ops.h>
#include <ATen/record_function.h>
#include <c10/core/impl/FakeGuardImpl.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/library.h>

#include <string_view>

namespace kautopsy::pytorch::simulated {
namespace {

// A size of 0 ends a storage.
void (*note_storage)(const void* start, uint64_t size, bool is_on_device);

// A result is `arriving` on the device until its operator has ended.
enum class Home : uint8_t { host, pinned, device, arriving };

struct Mark {
  c10::DataPtr memory;
  Home home;
};

void release(void* context) {
  const std::unique_ptr<Mark> mark(static_cast<Mark*>(context));
  note_storage(mark->memory.get(), 0, false);
}

c10::StorageImpl* storage_of(const c10::TensorImpl* tensor) {
  const bool is_plain =
      tensor->has_storage() && !tensor->is_python_dispatch() && tensor->key_set().has(c10::DispatchKey::CPU);
  return is_plain ? tensor->unsafe_storage().unsafeGetStorageImpl() : nullptr;
}

Home home_of(const c10::TensorImpl* tensor) {
  c10::StorageImpl* storage = storage_of(tensor);
  if (storage == nullptr) return Home::host;
  // The other accessors refuse the tensors of a compiler's traces.
  const c10::DataPtr& memory = storage->_mutable_data_ptr_no_checks();
  return memory.get_deleter() == release ? static_cast<const Mark*>(memory.get_context())->home : Home::host;
}

void move_to(Home home, const at::Tensor& tensor) {
  c10::StorageImpl* storage = storage_of(tensor.unsafeGetTensorImpl());
  if (home == Home::host || storage == nullptr || !storage->resizable() ||
      home_of(tensor.unsafeGetTensorImpl()) != Home::host)
    return;
  c10::DataPtr& memory = storage->_mutable_data_ptr_no_checks();
  void* start = memory.get();
  auto* mark = new Mark{std::move(memory), home};
  memory = c10::DataPtr(start, mark, release, c10::Device(c10::kCPU));
  note_storage(start, storage->nbytes(), home == Home::device);
}

// All of torch's factories end in these few.
template <class Factory, class... Sizes>
at::Tensor make(Sizes... sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                std::optional<at::Device> device, std::optional<bool> is_pinned, auto... rest) {
  Home home = is_pinned.value_or(false) ? Home::pinned : Home::host;
  if (device && device->is_cuda()) {
    TORCH_CHECK(device->index() <= 0, "kautopsy simulates one GPU, so there is no ", *device);
    home = Home::device;
    device = at::Device(at::kCPU);
  }
  const c10::DispatchKeySet keys(c10::computeDispatchKey(dtype, layout, device));
  at::Tensor tensor = Factory::redispatch(keys, sizes..., dtype, layout, device, std::nullopt, rest...);
  move_to(home, tensor);
  return tensor;
}

class QuietWarnings : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

void take_over_factories() {
  QuietWarnings quiet;
  const c10::WarningUtils::WarningHandlerGuard guard(&quiet);
  // It must never be destroyed, which would undo this.
  static auto* const library =
      new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  using Sizes = c10::SymIntArrayRef;
  using Dtype = std::optional<at::ScalarType>;
  using Layout = std::optional<at::Layout>;
  using Device = std::optional<at::Device>;
  using Flag = std::optional<bool>;
  library->impl("empty.memory_format", [](Sizes sizes, Dtype dtype, Layout layout, Device device,
                                          Flag is_pinned, std::optional<at::MemoryFormat> format) {
    return make<at::_ops::empty_memory_format, Sizes>(sizes, dtype, layout, device, is_pinned, format);
  });
  library->impl("empty_strided", &make<at::_ops::empty_strided, Sizes, Sizes>);
  library->impl("tril_indices", &make<at::_ops::tril_indices, int64_t, int64_t, int64_t>);
  library->impl("triu_indices", &make<at::_ops::triu_indices, int64_t, int64_t, int64_t>);
}

// `device=0` means the accelerator that torch was built for. Older releases ask whether it is there.
template <class Hooks>
struct BuiltForCuda : Hooks {
  static constexpr bool tells_builds = requires(Hooks hooks) { hooks.isBuilt(); };

  // NOLINTNEXTLINE(readability-*,*-override): torch 2.5 has no such function to override.
  bool isBuilt() const { return true; }
  bool hasCUDA() const override { return !tells_builds; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return false; }
};

// A build for the CPU has made an object without members for its answers, and has no way to replace that.
void claim_a_build_for_cuda() {
  using Hooks = at::CUDAHooksInterface;
  static_assert(sizeof(BuiltForCuda<Hooks>) == sizeof(Hooks));
  const Hooks& hooks = at::detail::getCUDAHooks();
  if (typeid(hooks) == typeid(Hooks)) new (const_cast<Hooks*>(&hooks)) BuiltForCuda<Hooks>;
}

thread_local bool is_copying_to_host;

// The outermost of torch's own operators. Its results are on the device if anything that it was given is.
struct Running : at::ObserverContext {
  bool is_on_device = false;
  std::vector<const c10::StorageImpl*> hosts;  // that stay where they are

  bool brings(const c10::TensorImpl* tensor) const {
    const c10::StorageImpl* storage = storage_of(tensor);
    return is_on_device && !is_copying_to_host && storage != nullptr &&
           std::ranges::count(hosts, storage) == 0;
  }
};

thread_local const Running* outermost;

template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
}

// Its hooks can keep a tensor that the outermost operator never returns, as a checkpoint's do.
void mark_what_autograd_may_save(const at::RecordFunction& inner) {
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality)) return;
  for (const c10::IValue& input : inner.inputs()) {
    for_each_tensor(input, [](const at::Tensor& tensor) {
      if (outermost->brings(tensor.unsafeGetTensorImpl())) move_to(Home::device, tensor);
    });
  }
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& event) {
  const std::string_view name = event.name();
  if (outermost != nullptr) mark_what_autograd_may_save(event);
  if (outermost != nullptr || !name.starts_with("aten::")) return nullptr;
  auto running = std::make_unique<Running>();
  bool is_wrapped = false;
  bool asks_for_host = false;
  // Derivatives fill zeros of their own in place, which thereby move. Only a copy crosses devices.
  const bool moves_arguments =
      name.ends_with('_') && name.find("copy_") == std::string_view::npos && name != "aten::resize_as_";
  for (const c10::IValue& input : event.inputs()) {
    if (input.isDevice() && input.toDevice().is_cuda()) running->is_on_device = true;
    if (input.isDevice() && input.toDevice().is_cpu()) asks_for_host = true;
    for_each_tensor(input, [&](const at::Tensor& tensor) {
      is_wrapped = is_wrapped || (storage_of(tensor.unsafeGetTensorImpl()) == nullptr && !tensor.is_meta());
      if (home_of(tensor.unsafeGetTensorImpl()) == Home::device) {
        running->is_on_device = true;
      } else if (!moves_arguments) {
        running->hosts.push_back(storage_of(tensor.unsafeGetTensorImpl()));
      }
    });
  }
  // The operators that a subclass or a transform calls stand for it.
  if (is_wrapped) return nullptr;
  // Derivatives name the device that their tensors really have.
  if (asks_for_host && name.ends_with("_like") && torch::autograd::get_current_graph_task_id() < 0)
    running->is_on_device = false;
  outermost = running.get();
  return running;
}

void on_end(const at::RecordFunction& event, at::ObserverContext* context) {
  if (context == nullptr) return;
  outermost = nullptr;
  const auto& running = *static_cast<const Running*>(context);  // NOLINT(*-static-cast-downcast)
  for (const c10::IValue& result : event.outputs()) {
    for_each_tensor(result, [&](const at::Tensor& tensor) {
      if (running.brings(tensor.unsafeGetTensorImpl())) move_to(Home::device, tensor);
    });
  }
}

}  // namespace
}  // namespace kautopsy::pytorch::simulated

#pragma GCC visibility push(default)
extern "C" {
using namespace kautopsy::pytorch;

// Call it before the bridge starts, whose callback then finds the results marked.
void kautopsy_device_start(void (*note_storage)(const void*, uint64_t, bool)) {
  simulated::note_storage = note_storage;
  const c10::impl::DeviceGuardImplRegistrar guard(c10::kCUDA, new c10::impl::FakeGuardImpl<c10::kCUDA>);
  simulated::claim_a_build_for_cuda();
  simulated::take_over_factories();
  at::addGlobalCallback(at::RecordFunctionCallback(simulated::on_start, simulated::on_end)
                            .needsInputs(true)
                            .needsOutputs(true)
                            .scopes({at::RecordScope::FUNCTION}));
}

// Python code can run inside an operator, as when autograd's hooks save its result.
int kautopsy_device_home_of(const c10::TensorImpl* tensor) {
  using simulated::Home;
  const Home home = simulated::home_of(tensor);
  const bool is_arriving =
      home == Home::host && simulated::outermost != nullptr && simulated::outermost->brings(tensor);
  return static_cast<int>(is_arriving ? Home::arriving : home);
}

void kautopsy_device_copy_to_host(bool is_copying) { simulated::is_copying_to_host = is_copying; }
}
#pragma GCC visibility pop
