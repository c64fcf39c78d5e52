// Evidence on why an operator has made a NaN or an infinity.
#pragma once

#include "torch/operation.h"

namespace kautopsy::pytorch {

// What the number with this index in row-major order was made from. It needs tensors on the host.
std::vector<Ingredient> ingredients_of(const abi::Call& call, const abi::Tensor& result, uint64_t index);

// Notices an epsilon that is too small for the type of the tensor that it should keep from 0.
class LostEpsilons {
 public:
  // For each of a thread's operators. Gives the epsilon that one of its inputs has lost.
  std::optional<double> follow(const abi::Call& call, uint64_t launch);

 private:
  double epsilon_ = 0;
  uint64_t launch_ = 0;
  std::vector<const void*> storages_;
};

}  // namespace kautopsy::pytorch
