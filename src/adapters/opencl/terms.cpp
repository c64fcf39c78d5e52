#include "opencl/terms.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace kautopsy::opencl {
namespace {

constexpr auto addressing_modes = std::to_array<std::pair<cl_addressing_mode, std::string_view>>(
    {{CL_ADDRESS_NONE, "none"},
     {CL_ADDRESS_CLAMP_TO_EDGE, "clamp-to-edge"},
     {CL_ADDRESS_CLAMP, "clamp"},
     {CL_ADDRESS_REPEAT, "repeat"},
     {CL_ADDRESS_MIRRORED_REPEAT, "mirrored-repeat"}});

}  // namespace

std::string to_text(const SamplerState& sampler) {
  std::string_view addressing = "unknown";
  for (const auto& [mode, name] : addressing_modes)
    addressing = mode == sampler.addressing ? name : addressing;
  return fmt::format("{} {} {}", sampler.normalized != CL_FALSE ? "normalized" : "unnormalized", addressing,
                     sampler.filter == CL_FILTER_LINEAR ? "linear" : "nearest");
}

std::optional<SamplerState> sampler_from_text(std::string_view text) {
  for (const auto& [mode, name] : addressing_modes) {
    for (const cl_bool normalized : {CL_FALSE, CL_TRUE}) {
      for (const cl_filter_mode filter : {CL_FILTER_NEAREST, CL_FILTER_LINEAR}) {
        if (const SamplerState sampler{normalized, mode, filter}; to_text(sampler) == text) return sampler;
      }
    }
  }
  return std::nullopt;
}

ImageLayout to_layout(const ImageShape& shape, size_t element_size) {
  const cl_image_desc& image = shape.description;
  std::vector<uint64_t> extent{image.image_width, std::max<size_t>(image.image_height, 1),
                               std::max<size_t>(image.image_depth, 1)};
  if (image.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY) extent[1] = image.image_array_size;
  if (image.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY) extent[2] = image.image_array_size;
  return {extent,
          element_size,
          {image.image_type, shape.format.image_channel_order, shape.format.image_channel_data_type,
           image.image_row_pitch}};
}

DType channel_dtype(const ImageLayout& layout) {
  switch (layout.format.at(2)) {
    case CL_SNORM_INT8:
    case CL_SIGNED_INT8: return DType::int8;
    case CL_SNORM_INT16:
    case CL_SIGNED_INT16: return DType::int16;
    case CL_UNORM_INT16:
    case CL_UNSIGNED_INT16: return DType::uint16;
    case CL_SIGNED_INT32: return DType::int32;
    case CL_UNSIGNED_INT32: return DType::uint32;
    case CL_HALF_FLOAT: return DType::float16;
    case CL_FLOAT: return DType::float32;
    default: return DType::uint8;
  }
}

std::optional<ImageShape> to_shape(const ImageLayout& layout) {
  if (layout.extent.size() != 3 || layout.format.size() < 4) return std::nullopt;
  ImageShape shape;
  shape.format = {static_cast<cl_channel_order>(layout.format[1]),
                  static_cast<cl_channel_type>(layout.format[2])};
  cl_image_desc& image = shape.description;
  image.image_type = static_cast<cl_mem_object_type>(layout.format[0]);
  image.image_row_pitch = layout.format[3];
  image.image_width = layout.extent[0];
  (image.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? image.image_array_size : image.image_height) =
      layout.extent[1];
  (image.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? image.image_array_size : image.image_depth) =
      layout.extent[2];
  return shape;
}

}  // namespace kautopsy::opencl
