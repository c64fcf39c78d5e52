// A tensor as it lies in a foreign file, and its way into a run.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/progress_line.h"
#include "importers/formats/element_types.h"
#include "model/tensor.h"
#include "store/tensor_folder.h"

namespace kautopsy::importers {

// Position i is stored i / block * block_stride + i % block * stride elements further on.
struct Stride {
  uint64_t stride = 0;
  uint64_t block = UINT64_MAX;
  uint64_t block_stride = 0;
};

struct StoredTensor {
  std::string_view bytes;  // of a MappedFile
  ElementType type;
  std::vector<uint64_t> shape;
  std::vector<Stride> strides;                                  // empty if it is packed in row-major order
  std::function<uint64_t(std::span<const uint64_t>)> index_of;  // for what strides cannot say
};

std::vector<Stride> packed_strides(std::span<const uint64_t> shape);

// Of each Special, in row-major order.
using FirstIndices = std::array<std::optional<uint64_t>, 3>;

struct SavedTensor {
  Contents contents;
  FirstIndices first;
};

// Scans its elements in row-major order, in constant memory.
// Throws InputError if its shape needs more than is stored.
SavedTensor scan_tensor(const StoredTensor& tensor, ProgressLine& progress);
// And saves them.
SavedTensor save_tensor(const StoredTensor& tensor, const store::TensorFolder& folder,
                        ProgressLine& progress);

}  // namespace kautopsy::importers
