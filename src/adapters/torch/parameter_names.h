// Which of the models' parameters a tensor is, or is the gradient of.
#pragma once

#include <map>

#include "torch/operation.h"

namespace kautopsy::pytorch {

class ParameterNames {
 public:
  // Labels the operator's sides. After expire(), it takes Python's lock.
  void label(const abi::Call& call, const KnownCall& known, Operation& operation);
  void expire() { is_current_ = false; }

 private:
  struct Entry {
    std::string name;
    bool is_gradient = false;
  };

  std::map<const void*, Entry> by_address_;
  bool is_current_ = false;
};

}  // namespace kautopsy::pytorch
