// What the adapter asks of PyTorch.
#include <ATen/DeviceAccelerator.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cmath>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "glances.h"
#include "slopes.h"

namespace kautopsy::pytorch::bridge {
namespace {

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
using WeakWork = c10::weak_intrusive_ptr<c10d::Work>;

c10::Device device_of(abi::Device device) {
  return {static_cast<c10::DeviceType>(device.type), device.index};
}

c10::Stream stream_of(abi::Stream stream) {
  return c10::Stream(c10::Stream::UNSAFE, device_of(stream.device), stream.id);
}

abi::Stream current_stream(abi::Device device) {
  const c10::Device named = device_of(device);
  try {
    return {device, c10::impl::VirtualGuardImpl(named.type()).getStream(named).id()};
  } catch (const std::exception&) {
    return {device, 0};
  }
}

// Older releases cannot tell. There, only the captures that Python begins are known.
template <class Stream>
bool is_capturing(const Stream& stream) {
  bool answer = false;
  if constexpr (requires { stream.is_capturing(); }) problem_of([&] { answer = stream.is_capturing(); });
  return answer;
}

abi::HostBlock host_block(abi::Device device, size_t size, bool is_pinned) {
  abi::HostBlock block{};
  problem_of([&] {
    // Torch pins memory for one kind of device.
    if (is_pinned && at::getAccelerator(false) != device_of(device).type()) return;
    at::Tensor bytes = at::empty({static_cast<int64_t>(size)}, at::dtype(at::kByte).pinned_memory(is_pinned));
    block.data = static_cast<char*>(bytes.zero_().data_ptr());
    block.handle = bytes.unsafeReleaseTensorImpl();
  });
  return block;
}

void send(const at::Tensor& numbers, abi::HostBlock block, size_t offset) {
  const auto size = static_cast<int64_t>(numbers.nbytes());
  tensor_at(block.handle)
      .narrow(0, static_cast<int64_t>(offset), size)
      .view(numbers.scalar_type())
      .copy_(numbers, true);
}

const char* send_glances(abi::Stream stream, void** impls, size_t count, bool with_sums, abi::HostBlock block,
                         size_t offset) {
  return problem_of([&] {
    const c10::StreamGuard on_stream(stream_of(stream));
    GlanceRing& ring = GlanceRing::of(stream_of(stream));
    const int64_t places = std::max<int64_t>(static_cast<int64_t>(count), 1);
    const int64_t start = ring.take(places);
    for (size_t index = 0; index < count; ++index) {
      const auto place = start + static_cast<int64_t>(index * sizeof(abi::Glance));
      if (problem_of([&] { ring.look(tensor_at(impls[index]), with_sums, place); }) != nullptr)
        impls[index] = nullptr;
    }
    send(ring.bytes(start, places), block, offset);
  });
}

at::Tensor numbers_of(const at::Tensor& tensor) {
  const at::Tensor real = tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
  // The float8 family has few operators.
  return (real.is_floating_point() && real.element_size() == 1 ? real.to(at::kFloat) : real).reshape(-1);
}

at::Tensor moments_of(const at::Tensor& numbers, bool is_wide) {
  const at::Tensor real = numbers.to(is_wide ? at::kDouble : at::kFloat);
  const at::Tensor is_special = real.isfinite().logical_not();
  const at::Tensor finite = real.masked_fill(is_special, 0);
  const at::Tensor scale = finite.abs().max().clamp_min(1e-30);
  const at::Tensor scaled = finite / scale;
  const at::Tensor count = (numbers.numel() - is_special.sum()).clamp_min(1);
  return at::stack({real.masked_fill(is_special, INFINITY).min(),
                    real.masked_fill(is_special, -INFINITY).max(), scaled.sum() / count, scaled.norm(),
                    scale});
}

void reduce_pieces(const at::Tensor& tensor, bool with_moments, int64_t piece_size, abi::HostBlock block,
                   size_t& offset) {
  if (tensor.numel() > piece_size) {
    int64_t axis = 0;
    while (tensor.size(axis) == 1) ++axis;
    for (const at::Tensor& half : tensor.chunk(2, axis))
      reduce_pieces(half, with_moments, piece_size, block, offset);
    return;
  }
  const at::Tensor numbers = numbers_of(tensor);
  const at::Tensor marks = at::stack({numbers.isnan(), numbers.isposinf(), numbers.isneginf()});
  auto& reduced = *reinterpret_cast<abi::Reduced*>(block.data + offset);
  reduced.count = numbers.numel();
  reduced.is_wide = numbers.scalar_type() == at::kDouble || numbers.is_cpu() || numbers.is_cuda();
  send(at::cat({marks.count_nonzero(at::IntArrayRef{1}), marks.view(at::kByte).argmax(1)}), block, offset);
  if (with_moments) {
    send(moments_of(numbers, reduced.is_wide), block,
         offset + (reduced.is_wide ? offsetof(abi::Reduced, wide) : offsetof(abi::Reduced, narrow)));
  }
  offset += sizeof reduced;
}

const char* reduce(void* impl, bool with_moments, uint64_t piece_size, abi::HostBlock block, size_t offset) {
  return problem_of(
      [&] { reduce_pieces(tensor_at(impl), with_moments, static_cast<int64_t>(piece_size), block, offset); });
}

const char* copy_to_host(void* impl, char* destination) {
  return problem_of([&] {
    const at::Tensor source = tensor_at(impl);
    at::from_blob(destination, source.sizes(), source.scalar_type()).copy_(source);
  });
}

const char* copy_storage_to_host(void* impl, char* destination) {
  return problem_of([&] {
    // Devices copy such a view of the same type, where some cannot view it as bytes.
    const at::Tensor source = tensor_at(impl);
    const auto count = static_cast<int64_t>(source.storage().nbytes() / source.itemsize());
    at::from_blob(destination, {count}, source.scalar_type()).copy_(source.as_strided({count}, {1}, 0));
  });
}

template <class Weak, class Ask>
bool ask_weak(void* address, const Ask& ask) {
  Weak weak = Weak::reclaim(static_cast<decltype(std::declval<Weak>().release())>(address));
  const bool answer = ask(weak);
  weak.release();
  return answer;
}

bool work_is_done(void* work) {
  return ask_weak<WeakWork>(work, [](const WeakWork& weak) {
    bool is_done = true;
    problem_of([&] {
      const auto alive = weak.lock();
      is_done = !alive || alive->isCompleted();
    });
    return is_done;
  });
}

}  // namespace

const abi::Services& services() {
  static const auto* const dtype_names = [] {
    auto* names = new std::vector<const char*>;
    for (int type = 0; type < static_cast<int>(c10::ScalarType::Undefined); ++type)
      names->push_back(c10::toString(static_cast<c10::ScalarType>(type)));
    return names;
  }();
  static const abi::Services table{
      .dtype_names = dtype_names->data(),
      .dtype_count = dtype_names->size(),
      .device_name =
          [](abi::Device device) {
            static thread_local std::string name;
            return name.assign(device_of(device).str()).c_str();
          },
      .hold_storage =
          [](void* storage) {
            c10::raw::weak_intrusive_ptr::incref(static_cast<c10::StorageImpl*>(storage));
          },
      .release_storage = [](void* storage) { WeakStorage::reclaim(static_cast<c10::StorageImpl*>(storage)); },
      .storage_is_alive =
          [](void* storage) {
            return ask_weak<WeakStorage>(storage, [](const WeakStorage& weak) { return !weak.expired(); });
          },
      .copy_to_host = copy_to_host,
      .copy_storage_to_host = copy_storage_to_host,
      .fill_with_nan = [](void* impl) { problem_of([&] { tensor_at(impl).fill_(NAN); }); },
      .current_stream = current_stream,
      .is_capturing = [](abi::Stream stream) { return is_capturing(stream_of(stream)); },
      .synchronize = [](abi::Stream stream) { return problem_of([&] { stream_of(stream).synchronize(); }); },
      .host_block = host_block,
      .reduce = reduce,
      .send_glances = send_glances,
      .work_is_done = work_is_done,
      .release_work = [](void* work) { WeakWork::reclaim(static_cast<c10d::Work*>(work)); },
      .visit_python_stack = visit_python_stack,
      .visit_parameters = visit_parameters,
      .read_numbers =
          [](void* impl, uint64_t most, abi::NumberVisitor visit, void* user) {
            return problem_of(
                [&] { read_numbers(tensor_at(impl), static_cast<int64_t>(most), visit, user); });
          },
      .keep_arguments =
          [](uint64_t most) {
            const bool has_autocast =
                !c10::impl::tls_is_dispatch_keyset_excluded(c10::autocast_dispatch_keyset);
            return problem_of([&] {
              keep_arguments(static_cast<int64_t>(most));
              if (most == 0) begin_noting_conduct(has_autocast);
            });
          },
      .conduct = [] { return per_thread<Repeats>().conduct; },
      .repeat = [](const abi::Repetition* how, abi::TensorVisitor visit,
                   void* user) { return problem_of([&] { repeat(*how, visit, user); }); },
      .watch_backward =
          [](bool is_wide, void* ticket, void (*release)(void*)) {
            return problem_of([&] { SlopeHook::add(is_wide, {ticket, release}); });
          },
      .forget_arguments = forget_arguments};
  return table;
}

}  // namespace kautopsy::pytorch::bridge
