#include "importers/ascend/file.h"

#include <fmt/core.h>

#include <protozero/pbf_reader.hpp>

#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/dump_files.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

using protozero::pbf_reader;

// By their numbers, from 0.
constexpr std::string_view ascend_types =
    "UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE STRING "
    "DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE "
    "STRING_REF DUAL VARIANT BF16 INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN "
    "FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 FLOAT4_E1M2";
constexpr std::string_view ascend_formats =
    "NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 "
    "FRACTAL_DECONV_TRANSPOSE FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN "
    "FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0 BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS "
    "HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD "
    "NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0 FRACTAL_Z_3D CN NC DHWNC FRACTAL_Z_3D_TRANSPOSE "
    "FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS FRACTAL_ZN_RNN YUV YUV_A NCL FRACTAL_Z_WINO "
    "C1HWC0";

std::string type_numbered(uint64_t number) {
  static const std::vector<std::string_view> names = split_at(ascend_types, ' ');
  return number < names.size() ? std::string(names[number]) : fmt::format("type {}", number);
}

std::string format_numbered(uint64_t number) {
  static const std::vector<std::string_view> names = split_at(ascend_formats, ' ');
  return number < names.size() ? std::string(names[number]) : fmt::format("format {}", number);
}

constexpr uint32_t number_field(uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::varint);
}

constexpr uint32_t bytes_field(uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::length_delimited);
}

// Gives the key of each field. A field that `read` does not take is skipped.
template <class Read>
void for_each_field(pbf_reader message, const Read& read) {
  while (message.next()) {
    if (!read(message.tag_and_type(), message)) message.skip();
  }
}

std::vector<uint64_t> proto_shape(pbf_reader shape) {
  std::vector<uint64_t> lengths;
  const auto add = [&](uint64_t length) {
    if (lengths.size() == max_axes)
      throw InputError(fmt::format("a shape has more axes than the limit of {}", max_axes));
    lengths.push_back(length);
  };
  for_each_field(shape, [&](uint32_t key, pbf_reader& field) {
    if (key == number_field(1)) add(field.get_uint64());
    if (key == bytes_field(1)) {
      for (const uint64_t length : field.get_packed_uint64()) add(length);
    }
    return key == number_field(1) || key == bytes_field(1);
  });
  return lengths;
}

void read_original_op(pbf_reader original, AscendTensor& tensor, AscendFile& file) {
  for_each_field(original, [&](uint32_t key, pbf_reader& field) {
    if (key == number_field(4)) tensor.original_format = format_numbered(field.get_uint64());
    if (key == bytes_field(1)) {
      const std::string name = clipped(field.get_string());
      if (!name.empty() && std::ranges::count(file.originals, name) == 0 &&
          file.originals.size() < max_values_of_launch)
        file.originals.push_back(name);
    }
    return key == number_field(4) || key == bytes_field(1);
  });
}

// An output has its original operator as field 4, which moves the later fields by one.
void add_proto_tensor(pbf_reader message, bool is_output, AscendFile& file) {
  if (file.inputs.size() + file.outputs.size() == max_values_of_launch)
    throw InputError(fmt::format("it has more tensors than the limit of {}", max_values_of_launch));
  AscendTensor tensor{.type = type_numbered(0)};
  const uint32_t shift = is_output ? 1 : 0;
  for_each_field(message, [&](uint32_t key, pbf_reader& field) {
    if (key == number_field(1)) {
      tensor.type = type_numbered(field.get_uint64());
    } else if (key == number_field(2)) {
      tensor.format = format_numbered(field.get_uint64());
    } else if (key == bytes_field(3)) {
      tensor.shape = proto_shape(field.get_message());
    } else if (key == bytes_field(4) && is_output) {
      read_original_op(field.get_message(), tensor, file);
    } else if (key == number_field(5 + shift)) {
      tensor.size = field.get_uint64();
    } else if (key == bytes_field(6 + shift)) {
      tensor.original_shape = proto_shape(field.get_message());
    } else if (key == number_field(7 + shift)) {
      tensor.groups = std::max(field.get_int32(), 0);
    } else {
      return false;
    }
    return true;
  });
  (is_output ? file.outputs : file.inputs).push_back(std::move(tensor));
}

// Returns the size of the buffers, which follow the tensors and are not imported.
uint64_t read_proto_header(std::string_view header, AscendFile& file) {
  uint64_t buffer_bytes = 0;
  const auto add_buffer = [&](uint32_t key, pbf_reader& field) {
    if (key != number_field(3)) return false;
    if (__builtin_add_overflow(buffer_bytes, field.get_uint64(), &buffer_bytes)) buffer_bytes = UINT64_MAX;
    return true;
  };
  for_each_field({header.data(), header.size()}, [&](uint32_t key, pbf_reader& field) {
    if (key == bytes_field(3) || key == bytes_field(4)) {
      add_proto_tensor(field.get_message(), key == bytes_field(3), file);
    } else if (key == bytes_field(5)) {
      for_each_field(field.get_message(), add_buffer);
    } else if (key == bytes_field(6)) {
      file.op_name = clipped(field.get_string());
    } else {
      return false;
    }
    return true;
  });
  return buffer_bytes;
}

}  // namespace

AscendFile parse_ascend_file(std::string_view bytes) {
  AscendFile file;
  // An operator without tensors.
  if (bytes.size() <= sizeof(uint64_t) && bytes.find_first_not_of('\0') == std::string_view::npos)
    return file;
  if (bytes.starts_with("ZZZZ")) throw InputError("it is a dump in the nano format, which is not supported");
  const std::string_view header =
      slice(bytes, sizeof(uint64_t), number_at<uint64_t>(bytes, 0, "the header's size"), "the header");
  if (header.size() > max_header_size)
    throw InputError("its header is larger than the limit of " + size_option_text(max_header_size));
  if (header.starts_with('{'))
    throw InputError("its header is JSON, which no device writes and is not supported");
  uint64_t buffer_bytes = 0;
  try {
    buffer_bytes = read_proto_header(header, file);
  } catch (const protozero::exception&) {
    throw InputError("its header is damaged: it is no Protocol Buffers message");
  }
  uint64_t offset = sizeof(uint64_t) + header.size();
  for (std::vector<AscendTensor>* side : {&file.inputs, &file.outputs}) {
    for (size_t index = 0; index < side->size(); ++index) {
      AscendTensor& tensor = side->at(index);
      tensor.bytes = slice(bytes, offset, tensor.size,
                           fmt::format("{}.{}", side == &file.inputs ? "input" : "output", index));
      offset += tensor.size;
    }
  }
  slice(bytes, offset, buffer_bytes, "what follows the tensors");
  file.workspaces = bytes.substr(offset + buffer_bytes);
  return file;
}

}  // namespace kautopsy::importers
