#include "report/export/arrays.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "store/tensor_folder.h"

namespace kautopsy::report {
namespace {

static_assert(std::endian::native == std::endian::little,
              "both formats are written from the bytes as they are");

// NumPy's limit.
constexpr size_t max_array_rank = 64;
// Readers refuse a larger one.
constexpr uint64_t max_safetensors_header = 100'000'000;

struct FormatTypes {
  std::string_view npy;
  std::string_view safetensors;
};

// What NumPy lacks is opaque, so that nobody takes its bits for integers.
FormatTypes format_types(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {"|b1", "BOOL"};
    case DType::int8: return {"|i1", "I8"};
    case DType::uint8: return {"|u1", "U8"};
    case DType::int16: return {"<i2", "I16"};
    case DType::uint16: return {"<u2", "U16"};
    case DType::int32: return {"<i4", "I32"};
    case DType::uint32: return {"<u4", "U32"};
    case DType::int64: return {"<i8", "I64"};
    case DType::uint64: return {"<u8", "U64"};
    case DType::float16: return {"<f2", "F16"};
    case DType::float32: return {"<f4", "F32"};
    case DType::float64: return {"<f8", "F64"};
    case DType::complex64: return {"<c8", "C64"};
    case DType::complex128: return {"<c16", ""};
    case DType::bfloat16: return {"|V2", "BF16"};
    case DType::float8_e4m3fn: return {"|V1", "F8_E4M3"};
    case DType::float8_e4m3fnuz: return {"|V1", "F8_E4M3FNUZ"};
    case DType::float8_e5m2: return {"|V1", "F8_E5M2"};
    case DType::float8_e5m2fnuz: return {"|V1", "F8_E5M2FNUZ"};
    case DType::float8_e8m0fnu: return {"|V1", "F8_E8M0"};
    case DType::unknown: break;
  }
  return {};
}

uint64_t whole_size(const Tensor& tensor) {
  uint64_t bytes = size_of(tensor.dtype);
  if (bytes == 0) throw InputError("its type is unknown");
  if (tensor.shape.size() > max_array_rank)
    throw InputError(fmt::format("it has more than {} axes", max_array_rank));
  for (const uint64_t length : tensor.shape) {
    // Readers multiply the other axes even if one is empty.
    if (__builtin_mul_overflow(bytes, std::max<uint64_t>(length, 1), &bytes) || bytes > INT64_MAX)
      throw InputError("its shape is damaged");
  }
  return std::ranges::count(tensor.shape, 0) == 0 ? bytes : 0;
}

std::string little_endian(uint64_t number, size_t size) {
  return {std::bit_cast<std::array<char, sizeof number>>(number).data(), size};
}

// Version 1.0, spaced as NumPy spaces it.
std::string npy_header(const SavedArray& array) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 format_types(array.dtype).npy, fmt::join(array.shape, ", "),
                                 array.shape.size() == 1 ? "," : "");
  // Room for the first axis to grow in place.
  if (!array.shape.empty()) text.append(21 - fmt::to_string(array.shape.front()).size(), ' ');
  constexpr std::string_view magic("\x93NUMPY\x01\x00", 8);
  constexpr size_t alignment = 64;
  text.append(alignment - ((magic.size() + 2 + text.size() + 1) % alignment), ' ');
  return fmt::format("{}{}{}\n", magic, little_endian(text.size() + 1, 2), text);
}

std::string safetensors_member(const std::string& name, const SavedArray& array, uint64_t offset) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                     format_types(array.dtype).safetensors, fmt::join(array.shape, ","), offset,
                     offset + array.bytes);
}

}  // namespace

SavedArray::SavedArray(const ExportEntry& entry, const Checkpoint& checkpoint)
    : dtype(entry.tensor.dtype),
      shape(entry.tensor.shape),
      bytes(whole_size(entry.tensor)),
      folder_(entry.folder.tensors()),
      hash_(entry.contents.hash) {
  store::TensorFolder(folder_).read(hash_, bytes, [&](std::string_view piece) {
    checkpoint();
    stored_bytes_ += piece.size();
  });
  if (entry.contents.is_unfinished) {
    shape = {stored_bytes_ / size_of(dtype)};
    bytes = shape.front() * size_of(dtype);
  } else if (stored_bytes_ != bytes) {
    throw InputError(fmt::format("{} bytes were saved, but its shape needs {}", stored_bytes_, bytes));
  }
}

void SavedArray::append_to(store::File& file, const Checkpoint& checkpoint) const {
  uint64_t left = bytes;
  store::TensorFolder(folder_).read(hash_, stored_bytes_, [&](std::string_view piece) {
    checkpoint();
    piece = piece.substr(0, left);
    file.append(piece);
    left -= piece.size();
  });
}

std::string npy_file_name(const std::string& name, DType dtype) {
  const bool is_opaque = format_types(dtype).npy.starts_with("|V");
  return is_opaque ? fmt::format("{}.{}.npy", name, name_of(dtype)) : name + ".npy";
}

void write_npy(const SavedArray& array, store::File& file, const Checkpoint& checkpoint) {
  file.append(npy_header(array));
  array.append_to(file, checkpoint);
}

void Safetensors::add(const std::string& name, SavedArray array) {
  std::string key = name;
  if (array.dtype == DType::complex128) {
    key += ".complex128";
    array.dtype = DType::float64;
    array.shape.push_back(2);
  }
  constexpr uint64_t longest_offset = INT64_MAX;
  header_bound_ += safetensors_member(key, array, longest_offset).size() + 1;
  if (header_bound_ + 16 > max_safetensors_header)
    throw std::length_error(
        fmt::format("safetensors has no room to list more than {} of these tensors", arrays_.size()));
  if (!arrays_.emplace(std::move(key), std::move(array)).second) throw InputError("the run has it twice");
}

void Safetensors::write(store::File& file, const Checkpoint& checkpoint) const {
  // The format allows no gaps, so the widest elements go first to keep all of them aligned.
  std::vector<const decltype(arrays_)::value_type*> order;
  order.reserve(arrays_.size());
  for (const auto& named : arrays_) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* named) { return size_of(named->second.dtype); });

  std::string header = "{";
  uint64_t offset = 0;
  for (const auto* named : order) {
    if (named != order.front()) header += ',';
    header += safetensors_member(named->first, named->second, offset);
    offset += named->second.bytes;
  }
  header += '}';
  header.append((8 - (header.size() % 8)) % 8, ' ');
  file.append(little_endian(header.size(), 8));
  file.append(header);
  for (const auto* named : order) named->second.append_to(file, checkpoint);
}

}  // namespace kautopsy::report
