#include "c_api/descriptions.h"

#include <algorithm>
#include <cstring>

#include "c_api/arguments.h"
#include "c_api/tensors.h"

namespace kautopsy::probe::api {
namespace {

kautopsy_key public_key(const TaskKey& key) {
  uint32_t flags = key.context ? uint32_t{KAUTOPSY_KEY_HAS_CONTEXT} : 0;
  if (key.thread) flags |= KAUTOPSY_KEY_HAS_THREAD;
  return {key.device, flags, key.stream, key.task, key.context.value_or(0), key.thread.value_or(0)};
}

kautopsy_tensor public_tensor(const Tensor& tensor, size_t size) {
  return {.struct_size = static_cast<uint32_t>(size),
          .role = static_cast<uint32_t>(
              KAUTOPSY_ROLE_INPUT + (std::ranges::find(public_roles, tensor.role) - public_roles.begin())),
          .dtype = static_cast<uint32_t>(tensor.dtype),
          .rank = static_cast<uint32_t>(tensor.shape.size()),
          .shape = tensor.shape.data(),
          .address = tensor.address,
          .name = tensor.name.c_str(),
          .strides = tensor.strides.empty() ? nullptr : tensor.strides.data(),
          .layout = tensor.layout.c_str(),
          .flags = tensor.address_word ? uint32_t{KAUTOPSY_TENSOR_ADDRESS_IN_BLOCK} : 0,
          .address_word = tensor.address_word.value_or(0)};
}

kautopsy_block public_block(const Block& block) {
  return {.struct_size = sizeof(kautopsy_block),
          .memory = block.is_on_host ? KAUTOPSY_MEMORY_HOST : KAUTOPSY_MEMORY_DEVICE,
          .size = block.size,
          .contents = block.bytes.size() == block.size ? block.bytes.data() : nullptr,
          .address = block.address};
}

class OwnedDescription : public kautopsy_task {
 public:
  OwnedDescription(Operator given, size_t tensor_size) : kautopsy_task{}, task_(std::move(given)) {
    name_tensors(task_.tensors);
    for (const std::string& original : task_.originals) originals_.push_back(original.c_str());
    op_ = {sizeof op_, static_cast<uint32_t>(originals_.size()), task_.type.c_str(), task_.name.c_str(),
           originals_.data()};
    const size_t words = tensor_size / sizeof(uint64_t);
    tensors_.resize(words * task_.tensors.size());
    for (size_t index = 0; index < task_.tensors.size(); ++index) {
      const kautopsy_tensor tensor = public_tensor(task_.tensors[index], tensor_size);
      std::memcpy(&tensors_[index * words], &tensor, std::min(tensor_size, sizeof tensor));
    }
    if (task_.block) block_ = public_block(*task_.block);
    static_cast<kautopsy_task&>(*this) = {
        .struct_size = sizeof(kautopsy_task),
        .tensor_count = static_cast<uint32_t>(task_.tensors.size()),
        .key = public_key(task_.task_key),
        .op = &op_,
        .tensors = reinterpret_cast<const kautopsy_tensor*>(tensors_.data()),
        .model = task_.model,
        .arguments = task_.block ? &block_ : nullptr,
        .tiling_key = task_.tiling_key,
        .tiling_data = task_.tiling_data.data(),
        .tiling_size = task_.tiling_data.size(),
        .description = task_.text.c_str(),
        .kernel_name = task_.kernel.c_str(),
        .binary = task_.binary,
        .start_address = task_.start_address,
        .core_type = task_.core_type.c_str(),
        .block_count = task_.block_count};
  }
  OwnedDescription(const OwnedDescription&) = delete;
  OwnedDescription& operator=(const OwnedDescription&) = delete;
  ~OwnedDescription() = default;

 private:
  Operator task_;
  std::vector<const char*> originals_;
  kautopsy_operator op_{};
  std::vector<uint64_t> tensors_;  // the elements have the caller's size, not ours
  kautopsy_block block_{};
};

}  // namespace

const kautopsy_task* new_description(Operator task, size_t tensor_size) {
  require(is_struct_size(tensor_size, offsetof(kautopsy_tensor, name)),
          "tensor_size is not sizeof(kautopsy_tensor)");
  return new OwnedDescription(std::move(task), tensor_size);
}

void free_description(const kautopsy_task* task) { delete static_cast<const OwnedDescription*>(task); }

}  // namespace kautopsy::probe::api
