// How the elements of a foreign tensor are stored, and which of our types they become.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/dtype.h"

namespace kautopsy::importers {

struct ElementType {
  using Decode = void (*)(const char* elements, uint64_t index, char* out);

  DType dtype = DType::unknown;
  uint64_t bits = 0;        // as stored
  Decode decode = nullptr;  // null if they are stored as we store them
};

ElementType plain_type(DType dtype);
ElementType big_endian_type(DType dtype);
// The upper halves of float32.
ElementType widened_bfloat16_type();

// Takes the names of NumPy, PyTorch, MindSpore and Ascend, such as "torch.half", "Int32" or "DT_INT4".
// Types that we lack are widened without loss. Its dtype is unknown for what is no number.
ElementType element_type_named(std::string_view name);

}  // namespace kautopsy::importers
