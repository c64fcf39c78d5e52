// Which of the models' parameters a tensor is, or is the gradient of.
#pragma once

#include <map>

#include "torch/operation.h"

namespace kautopsy::pytorch {

class ParameterNames {
 public:
  // Labels the sides of an optimizer's operator. It takes Python's lock once in a step.
  void label(const abi::Call& call, const KnownCall& known, Operation& operation);

 private:
  struct Entry {
    std::string name;
    bool is_gradient = false;
  };

  std::map<const void*, Entry> by_address_;
  std::optional<uint64_t> step_;
};

}  // namespace kautopsy::pytorch
