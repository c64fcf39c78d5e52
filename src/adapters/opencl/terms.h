// How OpenCL's notions are written in the neutral records, and read back for a replay.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/definitions.h"
#include "opencl/cl.h"

namespace kautopsy::opencl {

constexpr std::string_view api_name = "opencl";

struct SamplerState {
  cl_bool normalized = CL_FALSE;
  cl_addressing_mode addressing = CL_ADDRESS_NONE;
  cl_filter_mode filter = CL_FILTER_NEAREST;
};

// As words that a report can show: "unnormalized clamp nearest".
std::string to_text(const SamplerState& sampler);
std::optional<SamplerState> sampler_from_text(std::string_view text);

struct ImageShape {
  cl_image_format format{};
  cl_image_desc description{};
};

// The extent is the region that reads the whole image.
ImageLayout to_layout(const ImageShape& shape, size_t element_size);
std::optional<ImageShape> to_shape(const ImageLayout& layout);
// As stored: normalised channels are integers, and packed ones bytes.
DType channel_dtype(const ImageLayout& layout);

}  // namespace kautopsy::opencl
