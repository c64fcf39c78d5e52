// Ascend's binary dump of one operator: a length, a Protocol Buffers header, and the tensors' bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "importers/formats/stored_tensor.h"

namespace kautopsy::importers {

struct AscendTensor {
  std::string type;  // such as FLOAT16
  std::string format = "NCHW";
  std::string original_format;
  std::vector<uint64_t> shape;
  std::vector<uint64_t> original_shape;
  uint64_t groups = 0;
  uint64_t size = 0;
  std::string_view bytes;
};

struct AscendFile {
  std::string op_name;
  std::vector<std::string> originals;  // the operators that it was fused from
  std::vector<AscendTensor> inputs;
  std::vector<AscendTensor> outputs;
  std::string_view
      workspaces;  // all that follows the buffers, since no manual gives the fields of their sizes
};

// Its tensors point into `bytes`. Throws InputError.
AscendFile parse_ascend_file(std::string_view bytes);

struct Arrangement {
  StoredTensor tensor;
  std::string caveat;  // why it stays in its stored shape and order
  bool may_have_padding = false;
};

// How to read it in logical order, without its padding. Throws InputError.
Arrangement arrange(const AscendTensor& tensor, const ElementType& type);

// Whether the format is only an order of axes, and has no padding.
bool is_plain_format(std::string_view format);

}  // namespace kautopsy::importers
