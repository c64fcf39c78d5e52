#include <fmt/core.h>

#include <algorithm>

#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/tensor_files.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

// The header is a Python dictionary of three literals. Gives what follows the key.
std::string_view npy_field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) throw InputError(fmt::format("its header has no {}", key));
  return trimmed(header.substr(colon + 1));
}

std::vector<uint64_t> npy_shape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) throw InputError("its shape is damaged");
  std::vector<uint64_t> shape;
  for (std::string_view part : split_at(text.substr(1, end - 1), ',')) {
    part = trimmed(part);
    // As Python 2 wrote them.
    if (part.ends_with('L')) part.remove_suffix(1);
    if (part.empty()) continue;
    const auto length = whole_number(part);
    if (!length) throw InputError("its shape is damaged");
    shape.push_back(*length);
  }
  return shape;
}

ElementType npy_type(std::string_view text, DType declared) {
  if (!text.starts_with('\'') && !text.starts_with('"')) throw InputError("it holds records, not numbers");
  const std::string_view code = text.substr(1, text.find(text.front(), 1) - 1);
  const std::string_view kind = code.substr(std::min(code.find_first_not_of("<>|="), code.size()));
  const uint64_t size = kind.empty() ? 0 : whole_number(kind.substr(1)).value_or(0);
  DType dtype = kind == "b1" ? DType::boolean : DType::unknown;
  for (const std::string_view family : {"int", "uint", "float", "complex"}) {
    if (kind.starts_with(family.front()) && size <= 16)
      dtype = element_type_named(fmt::format("{}{}", family, 8 * size)).dtype;
  }
  if ((kind.starts_with('V') || kind == "f1") && size == size_of(declared)) dtype = declared;
  if (kind.starts_with('O')) throw InputError("it holds pickled objects, which are never loaded");
  if (dtype == DType::unknown || size_of(dtype) != size)
    throw InputError(fmt::format("its type \"{}\" is not supported", shortened(code)));
  return code.starts_with('>') ? big_endian_type(dtype) : plain_type(dtype);
}

bool has_only_upper_halves(std::string_view floats) {
  for (size_t at = 0; at + 1 < floats.size(); at += sizeof(float)) {
    if (floats[at] != 0 || floats[at + 1] != 0) return false;
  }
  return true;
}

}  // namespace

StoredTensor parse_npy(std::string_view bytes, DType declared) {
  constexpr std::string_view magic = "\x93NUMPY";
  if (slice(bytes, 0, magic.size(), "the header") != magic) throw InputError("it is no .npy file");
  const bool is_first_version = number_at<uint8_t>(bytes, magic.size(), "the header") == 1;
  const uint64_t header_start = is_first_version ? 10 : 12;
  const uint64_t header_size = is_first_version ? number_at<uint16_t>(bytes, 8, "the header")
                                                : number_at<uint32_t>(bytes, 8, "the header");
  const std::string_view header = slice(bytes, header_start, header_size, "the header");
  if (header_size > max_header_size)
    throw InputError("its header is larger than the limit of " + size_option_text(max_header_size));

  StoredTensor tensor{.type = npy_type(npy_field(header, "descr"), declared),
                      .shape = npy_shape(npy_field(header, "shape"))};
  const uint64_t size = element_count(tensor.shape) * size_of(tensor.type.dtype);
  tensor.bytes = slice(bytes, header_start + header_size, size, "the data");
  if (npy_field(header, "fortran_order").starts_with("True")) {
    tensor.strides = packed_strides(std::vector(tensor.shape.rbegin(), tensor.shape.rend()));
    std::ranges::reverse(tensor.strides);
  }
  if (declared == DType::bfloat16 && tensor.type.dtype == DType::float32 && tensor.type.decode == nullptr &&
      has_only_upper_halves(tensor.bytes))
    tensor.type = widened_bfloat16_type();
  return tensor;
}

}  // namespace kautopsy::importers
