#include "torch/readouts.h"

#include <cmath>
#include <cstring>

#include "probe/probe.h"
#include "probe/process.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

class HostView {
 public:
  // `is_ordered` asks for the elements in row-major order.
  HostView(const abi::Tensor& tensor, bool is_ordered)
      : view_{tensor.data, dtype_of(tensor.dtype), {&tensor.count, 1}} {
    if (tensor.is_packed || (tensor.is_dense && !is_ordered)) return;
    for (const int64_t stride : std::span(tensor.strides, tensor.rank))
      strides_.push_back(stride * static_cast<int64_t>(size_of(view_.dtype)));
    view_.shape = {reinterpret_cast<const uint64_t*>(tensor.sizes), tensor.rank};
    view_.byte_strides = strides_;
  }
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;

  const numeric::View& operator*() const { return view_; }

 private:
  numeric::View view_;
  std::vector<int64_t> strides_;
};

void read_view(const numeric::View& view, probe::Depth depth, Readout& readout) {
  if (!depth.hash && !depth.marks) {
    readout.contents.emplace().statistics =
        depth.moments ? numeric::scan(view) : numeric::count_nonfinite(view);
  } else {
    probe::Reading reading = probe::read_tensor(view, depth);
    if (!reading.marks.empty()) {
      for (const Special value : specials)
        readout.firsts.at(static_cast<size_t>(value)) = reading.marks.first(value);
    }
    readout.contents = std::move(reading.contents);
  }
  if (auto& statistics = readout.contents->statistics; statistics && !depth.moments)
    statistics->count = statistics->nonfinite();
}

void read_on_host(const abi::Tensor& tensor, probe::Depth depth, Readout& readout) {
  if (!depth.hash || depth.save || depth.marks || tensor.is_packed || !tensor.is_dense) {
    read_view(*HostView(tensor, depth.hash || depth.marks), depth, readout);
    return;
  }
  // Only the hash depends on the order, and gathering is slow.
  read_view(*HostView(tensor, false), {}, readout);
  store::Hasher hasher;
  numeric::for_each_packed(*HostView(tensor, true), [&](std::string_view piece) { hasher.append(piece); });
  if (readout.contents) readout.contents->hash = hasher.hash();
}

// A quiet NaN that no arithmetic makes by itself; 0 for a type that has no room for one.
uint64_t mark_for(DType dtype) {
  switch (part_of(dtype)) {
    case DType::float16: return 0x7ead;
    case DType::bfloat16: return 0x7fde;
    case DType::float32: return 0x7fdead00;
    case DType::float64: return 0x7ffbd5a000000000;
    default: return 0;
  }
}

}  // namespace

probe::MemoryRef refer_to_storage(const abi::Tensor& tensor) {
  services().hold_storage(tensor.storage);
  probe::MemoryRef storage = storage_of(tensor);
  storage.holder.reset(tensor.storage, services().release_storage);
  return storage;
}

probe::Range span_of(const abi::Tensor& tensor) {
  uint64_t last = tensor.offset;
  for (uint32_t axis = 0; axis < tensor.rank; ++axis) last += (tensor.sizes[axis] - 1) * tensor.strides[axis];
  const uint64_t size = size_of(dtype_of(tensor.dtype));
  return {tensor.offset * size, (last + 1) * size};
}

bool is_readable(const abi::Tensor& tensor) {
  // A storage can be made smaller than the tensors in it.
  return tensor.sight <= abi::Sight::sparse_values && dtype_of(tensor.dtype) != DType::unknown &&
         span_of(tensor).end <= tensor.storage_size;
}

double Readout::largest() const {
  if (!contents || !contents->statistics) return 0;
  return std::fmax(0.0, std::fmax(std::abs(contents->statistics->min), std::abs(contents->statistics->max)));
}

Ticket ticket_for(const abi::Tensor& tensor, probe::Depth depth, std::shared_ptr<const void> result,
                  decltype(Ticket::collect) collect) {
  const DType dtype = dtype_of(tensor.dtype);
  return {collect, std::move(result), depth, dtype, tensor.count * (part_of(dtype) == dtype ? 1 : 2)};
}

bool is_scanned_there(const abi::Tensor& tensor, probe::Depth depth) {
  return is_remote(tensor.device) && !depth.save && probe::process_config().reduction != Reduction::host;
}

void read_now(const abi::Tensor& tensor, probe::Depth depth, Readout& readout) {
  if (!is_remote(tensor.device)) {
    read_on_host(tensor, depth, readout);
    return;
  }
  try {
    const std::string copy = packed_copy(tensor);
    read_view({copy.data(), dtype_of(tensor.dtype), {&tensor.count, 1}, {}}, depth, readout);
  } catch (const std::runtime_error& error) {
    readout.contents = Contents{.problem = error.what()};
  }
}

std::string packed_copy(const abi::Tensor& tensor) {
  const uint64_t size = tensor.count * size_of(dtype_of(tensor.dtype));
  if (size > probe::process_config().capture_limit)
    throw std::runtime_error("its copy on the host does not fit in --capture-limit");
  std::string bytes;
  if (tensor.device.type == 0) {
    bytes.reserve(size);
    numeric::for_each_packed(*HostView(tensor, true), [&](std::string_view piece) { bytes += piece; });
    return bytes;
  }
  bytes.resize(size);
  if (const char* problem = services().copy_to_host(tensor.impl, bytes.data()))
    throw std::runtime_error("the device did not give it back: " +
                             std::string(problem, std::strcspn(problem, "\n")));
  return bytes;
}

char* start_of_storage(const abi::Tensor& tensor) {
  return tensor.storage_size != 0 ? tensor.data - (tensor.offset * size_of(dtype_of(tensor.dtype))) : nullptr;
}

std::string storage_copy(const abi::Tensor& tensor) {
  if (tensor.storage_size == 0) return "";
  if (tensor.device.type == 0) return {start_of_storage(tensor), tensor.storage_size};
  std::string bytes(tensor.storage_size, '\0');
  if (const char* problem = services().copy_storage_to_host(tensor.impl, bytes.data()))
    throw std::runtime_error(problem);
  return bytes;
}

void poison(const abi::Tensor& tensor) {
  const DType dtype = dtype_of(tensor.dtype);
  const uint64_t mark = mark_for(dtype);
  if (mark == 0 || !is_readable(tensor)) return;
  if (tensor.device.type != 0) {
    services().fill_with_nan(tensor.impl);
    return;
  }
  const size_t width = size_of(part_of(dtype));
  const uint64_t size = span_of(tensor).size();
  std::memcpy(tensor.data, &mark, width);
  for (uint64_t done = width; done < size; done *= 2)
    std::memcpy(tensor.data + done, tensor.data, std::min(done, size - done));
}

bool is_poison(const abi::Tensor& tensor, uint64_t index) {
  const DType dtype = dtype_of(tensor.dtype);
  if (tensor.device.type != 0 || tensor.data == nullptr) return false;
  const uint64_t parts = part_of(dtype) == dtype ? 1 : 2;
  uint64_t place = index % parts;
  index /= parts;
  for (uint32_t axis = tensor.rank; axis-- > 0; index /= tensor.sizes[axis])
    place += index % tensor.sizes[axis] * tensor.strides[axis] * parts;
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data + (place * size_of(part_of(dtype))), size_of(part_of(dtype)));
  return bits == mark_for(dtype);
}

}  // namespace kautopsy::pytorch
