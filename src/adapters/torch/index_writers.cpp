#include "torch/index_writers.h"

#include <array>

#include "torch/calls.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// Each element of their results is one of their inputs'.
constexpr auto copying_operators = std::to_array<std::string_view>(
    {"aten::to", "aten::_to_copy", "aten::clone", "aten::contiguous", "aten::reshape", "aten::flatten",
     "aten::cat", "aten::stack", "aten::index", "aten::index_select", "aten::gather", "aten::repeat",
     "aten::pin_memory"});

// A storage that gets another's address is noted too, so an entry need not hold a reference.
struct IndexWriters {
  struct Entry {
    const void* storage = nullptr;
    IndexWriter writer;
  };

  Entry& entry(const void* storage) {
    return entries.at(reinterpret_cast<uintptr_t>(storage) / alignof(std::max_align_t) % entries.size());
  }

  std::optional<IndexWriter> find(const abi::Tensor& tensor) {
    const Entry& found = entry(tensor.storage);
    return found.storage == tensor.storage && found.storage != nullptr ? std::optional(found.writer)
                                                                       : std::nullopt;
  }

  // Nothing unless all that the operator copies was written at one place.
  std::optional<IndexWriter> behind_copy(const abi::Call& call) {
    if (call.facts->flow != Flow::moves || std::ranges::count(copying_operators, call.facts->name) == 0)
      return std::nullopt;
    std::optional<IndexWriter> common;
    for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
      if (tensor.is_result || tensor.slot != 0) continue;
      const std::optional<IndexWriter> writer = may_hold_indices(tensor) ? find(tensor) : std::nullopt;
      if (!writer || (common && (common->facts != writer->facts || common->site != writer->site)))
        return std::nullopt;
      common = writer;
    }
    return common;
  }

  probe::Mutex mutex;
  std::array<Entry, 4093> entries;
};

}  // namespace

bool may_hold_indices(const abi::Tensor& tensor) {
  const DType dtype = dtype_of(tensor.dtype);
  return tensor.device.type == 0 && (dtype == DType::int64 || dtype == DType::int32);
}

bool writes_indices(const abi::Call& call) {
  const auto is_written_index = [&](const abi::Tensor& tensor) {
    return is_written(call.facts->role_of(tensor)) && may_hold_indices(tensor);
  };
  return call.facts->flow != Flow::reshapes &&
         std::any_of(call.tensors, call.tensors + call.tensor_count, is_written_index);
}

void note_index_writer(const abi::Call& call, uint64_t launch) {
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (!is_written(call.facts->role_of(tensor)) || !may_hold_indices(tensor) ||
        (call.facts->flow != Flow::adopts && is_view(call, tensor)))
      continue;
    auto& all = probe::PerProcess<IndexWriters>::get();
    const std::lock_guard lock(all.mutex);
    const IndexWriter writer = all.behind_copy(call).value_or(IndexWriter{call.facts, call.site, launch});
    all.entry(tensor.storage) = {tensor.storage, writer};
  }
}

std::optional<IndexWriter> index_writer_of(const abi::Tensor& tensor) {
  auto& all = probe::PerProcess<IndexWriters>::get();
  const std::lock_guard lock(all.mutex);
  return all.find(tensor);
}

}  // namespace kautopsy::pytorch
