// Host memory for the results of a device's scans. It is never given back, since that would wait for the
// device.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

class ResultPool {
 public:
  static constexpr size_t block_size = size_t{1} << 17;

  struct Room {
    std::shared_ptr<const abi::HostBlock> block;  // it is not used again while this is held
    size_t offset = 0;

    char* data() const { return block->data + offset; }
  };

  // `allocate` gives a block without data if it fails, and then the room has no block.
  template <class Allocate>
  Room take(size_t size, const Allocate& allocate) {
    if (!current_ || used_ + size > block_size) {
      current_ = nullptr;
      used_ = 0;
      const auto idle = std::ranges::find(blocks_, 1, &Block::use_count);
      if (idle != blocks_.end()) {
        current_ = *idle;
      } else if (const abi::HostBlock block = allocate(block_size); block.data != nullptr) {
        current_ = blocks_.emplace_back(std::make_shared<abi::HostBlock>(block));
      }
    }
    return {current_, std::exchange(used_, used_ + size)};
  }

 private:
  using Block = std::shared_ptr<const abi::HostBlock>;

  std::vector<Block> blocks_;
  Block current_;
  size_t used_ = 0;
};

}  // namespace kautopsy::pytorch
