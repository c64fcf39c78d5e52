#include "torch/calls.h"

#include <bit>

#include "probe/probe.h"
#include "probe/process.h"
#include "torch/index_writers.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

using abi::ScalarKind;

constexpr size_t max_known_calls = 1 << 14;
constexpr size_t max_samples = 9;
constexpr uint64_t sampling_period = 8;
constexpr double notable_growth = 8;

class WordHash {
 public:
  void add(uint64_t word) {
    const __uint128_t product = static_cast<__uint128_t>(hash_ ^ word) * 0x9e3779b97f4a7c15;
    hash_ = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  void add(const void* address) { add(reinterpret_cast<uint64_t>(address)); }
  uint64_t value() const { return hash_; }

 private:
  uint64_t hash_ = 0x243f6a8885a308d3;
};

uint64_t hash_of(const abi::Call& call, const Context& context) {
  WordHash hash;
  for (const void* part :
       std::initializer_list<const void*>{call.facts, call.site, context.maker.site, context.maker.op})
    hash.add(part);
  hash.add(reinterpret_cast<uint64_t>(context.node) + static_cast<uint64_t>(context.phase));
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    hash.add(std::bit_cast<uint64_t>(std::array<uint8_t, 8>{
        static_cast<uint8_t>(tensor.slot), static_cast<uint8_t>(tensor.item),
        static_cast<uint8_t>(tensor.rank), static_cast<uint8_t>(tensor.is_result),
        static_cast<uint8_t>(tensor.sight), static_cast<uint8_t>(tensor.dtype),
        static_cast<uint8_t>(tensor.device.type), static_cast<uint8_t>(tensor.device.index)}));
    for (uint32_t axis = 0; axis < tensor.rank; ++axis)
      hash.add(static_cast<uint64_t>(tensor.sizes[axis]) +
               (tensor.is_packed ? 0 : std::rotl<uint64_t>(tensor.strides[axis], 32)));
  }
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count))
    hash.add((uint64_t{scalar.slot} << 8) + static_cast<uint64_t>(scalar.kind));
  return hash.value();
}

bool is_dtype(const abi::Call& call, const abi::Scalar& scalar) {
  const std::vector<Slot>& slots = call.facts->parameters;
  return scalar.kind == ScalarKind::integer && scalar.slot < slots.size() &&
         slots[scalar.slot].type.starts_with("ScalarType");
}

// Gives each argument that has values, with those values.
template <class Visit>
void for_each_valued(const abi::Call& call, const Visit& visit) {
  for (size_t first = 0, end = 0; first < call.scalar_count; first = end) {
    while (end < call.scalar_count && call.scalars[end].slot == call.scalars[first].slot) ++end;
    if (call.scalars[first].kind == ScalarKind::list) ++first;
    if (first < end && call.scalars[first].kind != ScalarKind::none)
      visit(std::span(call.scalars + first, end - first));
  }
}

bool is_whole(const abi::Scalar& scalar) {
  return scalar.kind == ScalarKind::integer || scalar.kind == ScalarKind::boolean;
}

Parameter parameter_for(const abi::Call& call, std::span<const abi::Scalar> values) {
  const std::vector<Slot>& slots = call.facts->parameters;
  const Slot slot = values[0].slot < slots.size() ? slots[values[0].slot] : Slot{};
  return {.name = slot.name,
          .type = slot.type,
          .dtype = std::ranges::all_of(values, is_whole) ? DType::int64 : DType::float64,
          .lanes = static_cast<uint32_t>(values.size() * (values[0].kind == ScalarKind::complex ? 2 : 1))};
}

void set_argument(const abi::Call& call, std::span<const abi::Scalar> values, Argument& argument) {
  const abi::Scalar& first = values[0];
  argument.kind = ArgumentKind::text;
  if (first.kind == ScalarKind::text) {
    argument.bytes = first.text;
  } else if (first.kind == ScalarKind::other) {
    argument.bytes = "an object";
  } else if (is_dtype(call, first)) {
    argument.bytes = name_of(dtype_of(first.integer));
  } else {
    argument.kind = ArgumentKind::value;
    argument.bytes.clear();
    const auto append = [&](auto number) {
      argument.bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
    };
    const bool are_whole = std::ranges::all_of(values, is_whole);
    for (const abi::Scalar& value : values) {
      are_whole ? append(value.integer)
                : append(is_whole(value) ? static_cast<double>(value.integer) : value.real);
      if (first.kind == ScalarKind::complex) append(value.imaginary);
    }
  }
}

Tensor tensor_for(const abi::Call& call, const abi::Tensor& tensor) {
  constexpr std::array layouts{"", "sparse values", "", "meta", "nested", "other"};
  Tensor described{.name = call.facts->name_of(tensor),
                   .role = call.facts->role_of(tensor),
                   .dtype = dtype_of(tensor.dtype),
                   .shape = {tensor.sizes, tensor.sizes + tensor.rank},
                   .layout = layouts.at(std::min(static_cast<size_t>(tensor.sight), layouts.size() - 1))};
  if (!tensor.is_packed) described.strides.assign(tensor.strides, tensor.strides + tensor.rank);
  return described;
}

abi::Device device_of(const abi::Call& call) {
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (tensor.device.type != 0) return tensor.device;
  }
  return {0, -1};
}

}  // namespace

bool Growth::is_due(uint64_t step) {
  // A program without steps is sampled by launch.
  const uint64_t time = step != 0 ? step : launches_;
  ++launches_;
  return has_grown_.load(std::memory_order_relaxed) || time % sampling_period == 0 ||
         std::has_single_bit(time);
}

void Growth::add(const Magnitude& sample) {
  const std::lock_guard lock(mutex_);
  if (sample.step != 0 && !samples_.empty() && samples_.back().step == sample.step) {
    if (sample.largest > samples_.back().largest) samples_.back() = sample;
  } else {
    if (samples_.size() == max_samples) samples_.erase(samples_.begin() + 1);
    samples_.push_back(sample);
  }
  has_grown_ =
      samples_.back().largest > notable_growth * std::max(samples_.front().largest, 1 / notable_growth);
}

std::vector<Magnitude> Growth::history() const {
  const std::lock_guard lock(mutex_);
  return samples_;
}

bool is_view(const abi::Call& call, const abi::Tensor& tensor) {
  // A region reuses the memory of inputs that it has done with.
  if (!tensor.is_result || tensor.storage == nullptr || call.facts->flow == Flow::opaque) return false;
  for (const abi::Tensor* other = call.tensors; !other->is_result; ++other) {
    if (other->storage == tensor.storage) return true;
  }
  return false;
}

void set_arguments(const abi::Call& call, Task& task) {
  size_t count = 0;
  for_each_valued(call, [&](std::span<const abi::Scalar> values) {
    if (count == task.arguments.size()) task.arguments.emplace_back();
    set_argument(call, values, task.arguments[count++]);
  });
  task.arguments.resize(count);
}

const KnownCall& Calls::find(const abi::Call& call, const Context& context) {
  const uint64_t hash = hash_of(call, context);
  if (const auto found = known_.find(hash); found != known_.end()) return found->second;
  if (known_.size() >= max_known_calls) older_ = std::exchange(known_, {});
  if (auto node = older_.extract(hash)) return known_.insert(std::move(node)).position->second;
  return known_.emplace(hash, make(call, context)).first->second;
}

KnownCall Calls::make(const abi::Call& call, const Context& context) {
  auto made = std::make_shared<probe::Defined<Operator>>(
      Operator{.id = probe::next_id(), .overload = call.facts->overload, .phase = context.phase});
  KnownCall known{.stream = stream_on(device_of(call), call.facts->kernel != nullptr),
                  .call = made,
                  .device = device_of(call)};
  known.needs = {known.stream, made};
  known.writes_indices = writes_indices(call);
  if (call.site != nullptr) known.stack = made->refer_to(call.site->stack);
  if (context.node != nullptr) made->node = *context.node;
  if (context.maker.op != nullptr) made->forward_op = *context.maker.op;
  if (context.maker.site != nullptr) made->forward_stack = made->refer_to(context.maker.site->stack);
  for_each_valued(call, [&](auto values) { made->parameters.push_back(parameter_for(call, values)); });
  for (uint32_t index = 0; index < call.tensor_count; ++index) {
    const abi::Tensor& tensor = call.tensors[index];
    if (call.facts->writes_arguments && is_view(call, tensor)) continue;
    made->tensors.push_back(tensor_for(call, tensor));
    known.listed.push_back(index);
  }
  std::shared_ptr<Growth>& growth = growths_[{call.facts, call.site, context.maker.site}];
  if (!growth) growth = std::make_shared<Growth>();
  known.growth = growth;
  return known;
}

probe::StreamRef Calls::stream_on(abi::Device device, bool is_triton) {
  probe::StreamRef& stream = streams_[{device, is_triton}];
  if (stream) return stream;
  const auto defined = probe::define(Device{.api = is_triton ? "triton" : std::string(runtime().api()),
                                            .name = services().device_name(device),
                                            .platform = installation().interpreter,
                                            .driver = installation().version,
                                            .runs_on_host = device.type == 0});
  return stream = probe::open_stream(runtime(), defined, true);
}

probe::TaskRef lasting_copy(const Task& task, const KnownCall& known, Progress progress) {
  auto copy = std::make_shared<probe::LiveTask>();
  static_cast<Task&>(*copy) = task;
  copy->needs.assign(known.needs.begin(), known.needs.end());
  copy->on_stream = known.stream;
  copy->progress = progress;
  copy->recorded = true;
  return copy;
}

}  // namespace kautopsy::pytorch
