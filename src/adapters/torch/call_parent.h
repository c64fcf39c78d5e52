// Tells the adapter of a device's own API whose kernels it sees.
#pragma once

#include "probe/process.h"
#include "torch/facts.h"
#include "torch/runtime.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {

class CallParent : public probe::Parent {
 public:
  void begin(const abi::Call& call) {
    call_ = &call;
    probe::set_parent(this);
  }
  static void end() { probe::set_parent(nullptr); }

  std::string_view op() const override { return call_->facts->name; }

  probe::Ref<Stack> stack() const override { return call_->site != nullptr ? call_->site->stack : nullptr; }

  std::optional<probe::TensorBlock> block_at(uint64_t address) const override {
    for (const abi::Tensor& tensor : std::span(call_->tensors, call_->tensor_count)) {
      if (tensor.data == nullptr || tensor.device.type == 0) continue;
      const uint64_t start =
          reinterpret_cast<uint64_t>(tensor.data) - (tensor.offset * size_of(dtype_of(tensor.dtype)));
      if (address - start < tensor.storage_size)
        return probe::TensorBlock{call_->facts->name_of(tensor), start, tensor.storage_size};
    }
    return std::nullopt;
  }

 private:
  const abi::Call* call_ = nullptr;
};

}  // namespace kautopsy::pytorch
