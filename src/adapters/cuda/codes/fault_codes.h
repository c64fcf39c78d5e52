// What both adapters that call NVIDIA's driver know of its results. PyTorch's is built without cuda.h.
#pragma once

#include <algorithm>
#include <array>

namespace kautopsy {

// After one of these, every call in the context fails, and its marks stay as they are.
constexpr bool is_sticky(int result) {
  // Uncorrectable memory and links, a contained error, an illegal address, a watchdog, an assert, and the
  // exceptions from a stack error to a failed launch and leaked tensor memory.
  constexpr std::array faults{214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721};
  return std::ranges::find(faults, result) != faults.end();
}

}  // namespace kautopsy
