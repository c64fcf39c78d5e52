// What the layer and `kautopsy-opencl trial` say to each other. Both are of one build, so it may change
// freely.
//
// A request is a Trial in a frame. The helper answers with one byte once it has the device, and with a frame
// once the compiler has survived. That has the program's binary, if one was asked for and could be had.
#pragma once

#include <cstring>
#include <optional>

#include "opencl/cl.h"
#include "store/schema.h"

namespace kautopsy::opencl {

// Others are pointers, or numbers of 64 bits.
struct TrialArgument {
  uint64_t value_size = 0;
  bool is_image = false;
  bool is_sampler = false;
};

// Mesa's driver for the CPU. Like PoCL, it does most of its compiling at a kernel's first launch.
inline bool is_llvmpipe(std::string_view compiler) { return compiler.starts_with("llvmpipe"); }

struct Trial {
  std::string compiler;  // see compiler_identity()
  std::string source;
  std::string options;
  std::string kernel;
  bool wants_binary = false;
  // With a size, the kernel is launched with dummies, and the helper ends once it has begun to run.
  std::vector<uint64_t> global_size;
  std::vector<uint64_t> local_size;
  std::vector<uint64_t> global_offset;
  std::vector<TrialArgument> arguments;
};

// The same in every process, unlike a handle.
template <class Query>
std::string compiler_identity(Query query, cl_device_id device) {
  std::string identity;
  for (const cl_device_info name :
       {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS})
    identity += info_text(query, device, name) + "\n";
  return identity;
}

inline std::string framed(std::string_view contents) {
  const uint64_t size = contents.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(contents);
}

// Nothing until the frame is whole.
inline std::optional<std::string_view> unframed(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof size);
  bytes.remove_prefix(sizeof size);
  return bytes.size() == size ? std::optional(bytes) : std::nullopt;
}

}  // namespace kautopsy::opencl

namespace kautopsy::store {

// clang-format off
template <> struct Schema<opencl::TrialArgument> : Fields<0, &opencl::TrialArgument::value_size,
    &opencl::TrialArgument::is_image, &opencl::TrialArgument::is_sampler> {};
template <> struct Schema<opencl::Trial> : Fields<0, &opencl::Trial::compiler, &opencl::Trial::source,
    &opencl::Trial::options, &opencl::Trial::kernel, &opencl::Trial::wants_binary, &opencl::Trial::global_size,
    &opencl::Trial::local_size, &opencl::Trial::global_offset, &opencl::Trial::arguments> {};
// clang-format on

}  // namespace kautopsy::store
