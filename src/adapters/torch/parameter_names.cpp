#include "torch/parameter_names.h"

#include "torch/runtime.h"

namespace kautopsy::pytorch {

void ParameterNames::label(const abi::Call& call, const KnownCall& known, Operation& operation) {
  if (call.python_thread == nullptr) return;
  if (!std::exchange(is_current_, true)) {
    by_address_.clear();
    const auto keep = [](void* user, const char* name, const void* data, bool is_gradient) {
      static_cast<ParameterNames*>(user)->by_address_.try_emplace(data, name, is_gradient);
    };
    services().visit_parameters(keep, this);
  }
  // The optimizer's own tensors stand at the same place in its lists as the parameter that they are for.
  std::map<int32_t, const std::string*> by_item;
  for (size_t index = 0; index < known.listed.size(); ++index) {
    const abi::Tensor& tensor = call.tensors[known.listed[index]];
    const auto found = by_address_.find(tensor.data);
    if (found == by_address_.end()) continue;
    operation.sides[index].label = found->second.name;
    if (operation.call->phase != Phase::optimizer) continue;
    by_item[tensor.item] = &found->second.name;
    operation.sides[index].is_weight = !found->second.is_gradient;
  }
  for (size_t index = 0; index < known.listed.size(); ++index) {
    const auto found = by_item.find(call.tensors[known.listed[index]].item);
    if (found != by_item.end()) operation.sides[index].label = *found->second;
  }
}

}  // namespace kautopsy::pytorch
