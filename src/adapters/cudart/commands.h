// What a stream or a graph can be given.
#pragma once

#include <chrono>
#include <functional>
#include <variant>

#include "cudart/api.h"
#include "simulator/threads/launch.h"

namespace kautopsy::cudart {

using threads::RegionRef;

struct LaunchCommand {
  const threads::KernelCode* kernel = nullptr;
  threads::ThreadView::Triple grid{};
  threads::ThreadView::Triple block{};
  uint32_t shared_size = 0;
  bool is_cooperative = false;
  std::string arguments;
};

// One side of a transfer.
struct Rows {
  uint64_t address = 0;
  uint64_t pitch = 0;
  uint64_t slice_pitch = 0;
  RegionRef region;  // null for the host's pageable memory
};

struct TransferCommand {
  Rows to;
  Rows from;
  cudaExtent extent{};
  std::string pattern;  // of a fill, which has no source
  std::shared_ptr<std::string> staged;

  uint64_t span_of(const Rows& rows) const {
    return ((extent.depth - 1) * rows.slice_pitch) + ((extent.height - 1) * rows.pitch) + extent.width;
  }
  bool is_empty() const { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }
};

struct HostCommand {
  std::function<void()> function;
  bool is_the_programs = true;
};

struct ReleaseCommand {
  RegionRef region;
};

using Command = std::variant<std::monostate, LaunchCommand, TransferCommand, HostCommand, ReleaseCommand>;

// These throw an Error for what a GPU would refuse.
void check_sizes(const LaunchCommand& launch);
LaunchCommand launch_command(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared_size,
                             bool is_cooperative);
TransferCommand copy_command(Rows to, Rows from, cudaExtent extent);
TransferCommand copy_command(const cudaMemcpy3DParms& copy);
TransferCommand fill_command(Rows to, cudaExtent extent, uint32_t value, size_t element_size);

inline Rows rows_at(const void* pointer, uint64_t pitch = 0, uint64_t slice_pitch = 0) {
  return {reinterpret_cast<uint64_t>(pointer), pitch, slice_pitch};
}

}  // namespace kautopsy::cudart
