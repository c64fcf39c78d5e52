// The tensors that a captured graph reads and writes, so that a replay can be inspected like an operator.
#pragma once

#include <mutex>
#include <unordered_map>

#include "values.h"

namespace kautopsy::pytorch::bridge {

class Graph {
 public:
  enum class Use : uint8_t { read, updated, made, only_allocated };

  // The first tensor that is seen of a storage stands for it. This keeps none of them alive.
  void note(const at::Tensor& tensor, Use use) {
    if (!tensor.defined() || tensor.is_cpu() || sight_of(*tensor.unsafeGetTensorImpl()) != abi::Sight::plain)
      return;
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] =
        by_storage_.try_emplace(tensor.storage().unsafeGetStorageImpl(), parts_.size());
    if (is_new) {
      parts_.push_back({tensor.storage().getWeakStorageImpl(), tensor.key_set(), tensor.dtype(),
                        tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset(), use});
    } else if (Use& known = parts_[place->second].use; known == Use::read && use == Use::updated) {
      known = use;
    }
  }

  void note(const c10::IValue& value, Use use) {
    if (value.isTensor()) note(value.toTensor(), use);
    for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef<c10::IValue>())
      note(item, use);
  }

  // Adds up to `most` of those that are still there.
  void add_to(Values& values, Use use, int32_t most) {
    const std::lock_guard lock(mutex_);
    int32_t item = 0;
    for (const Part& part : parts_) {
      auto storage = part.use == use && item < most ? part.storage.lock() : nullptr;
      if (!storage) continue;
      const at::Tensor tensor =
          at::detail::make_tensor<c10::TensorImpl>(std::move(storage), part.keys, part.dtype);
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(part.sizes, part.strides, part.offset);
      values.add_tensor(tensor, use == Use::updated ? 1 : 0, use == Use::made, item++);
    }
  }

  // Most of what a graph makes has gone by its first replay.
  void forget_the_dead() {
    const std::lock_guard lock(mutex_);
    if (by_storage_.empty()) return;
    by_storage_.clear();
    std::erase_if(parts_, [](const Part& part) { return part.storage.expired(); });
  }

 private:
  struct Part {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    c10::DispatchKeySet keys;
    caffe2::TypeMeta dtype;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    int64_t offset;
    Use use;
  };

  std::mutex mutex_;  // autograd's threads take part in a capture
  std::vector<Part> parts_;
  std::unordered_map<const void*, size_t> by_storage_;
};

}  // namespace kautopsy::pytorch::bridge
