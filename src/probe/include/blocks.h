// A program that watches itself gets a verdict for each block of its code. A forked child follows the blocks
// of its parent.
#pragma once

#include <cstdint>
#include <utility>

namespace kautopsy::probe {

uint64_t block_number() noexcept;

// Goes with a memory of what has been said. Nothing in a block is a repeat of what came before it.
class BlockChange {
 public:
  // Since the last call.
  bool has_happened() {
    const uint64_t now = block_number();
    return std::exchange(last_, now) != now;
  }

 private:
  uint64_t last_ = 0;
};

// Never true in a process that is recorded as a whole.
bool is_between_blocks() noexcept;

}  // namespace kautopsy::probe
