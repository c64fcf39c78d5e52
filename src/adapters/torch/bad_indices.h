// Finds the index that an operator has refused.
#pragma once

#include "model/endings.h"
#include "torch/facts.h"

namespace kautopsy::pytorch {

struct BadIndex {
  BadValue value;  // without its writer
  const abi::Tensor* tensor = nullptr;
};

// The first that is out of range, in a tensor on the host that has at most `max_count` elements.
std::optional<BadIndex> find_bad_index(const abi::Call& call, uint64_t max_count);

}  // namespace kautopsy::pytorch
