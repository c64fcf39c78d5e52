#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {

std::optional<PtxType> ptx_type(llvm::LLVMContext& context, StringRef name) {
  const size_t count = name.consume_back("x2") ? 2 : 1;
  if (name == "pred") return PtxType{Type::getInt1Ty(context)};
  if (name == "f16") return PtxType{Type::getHalfTy(context), count};
  if (name == "bf16") return PtxType{Type::getBFloatTy(context), count};
  if (name == "f32" || name == "tf32") return PtxType{Type::getFloatTy(context), count};
  if (name == "f64") return PtxType{Type::getDoubleTy(context), count};
  unsigned width = 0;
  if (name.empty() || !StringRef("bsu").contains(name.front()) || name.drop_front().getAsInteger(10, width) ||
      !llvm::isPowerOf2_32(width) || width < 8 || width > 128)
    return std::nullopt;
  return PtxType{Type::getIntNTy(context, width), count, name.front() == 's'};
}

Operation::Operation(llvm::LLVMContext& context, StringRef text) : whole(text) {
  const auto [first, rest] = text.split('.');
  name = first;
  rest.split(modifiers, '.', -1, false);
  for (StringRef& modifier : modifiers) {
    modifier.consume_back("::cta");
    if (const auto type = ptx_type(context, modifier)) types.push_back(*type);
  }
}

std::optional<size_t> Operation::which(std::initializer_list<StringRef> choices) const {
  const auto* found = llvm::find_if(choices, [this](StringRef choice) { return has(choice); });
  return found != choices.end() ? std::optional<size_t>(found - choices.begin()) : std::nullopt;
}

Value* Operation::input(size_t index) const {
  if (index >= inputs.size()) refuse();
  return inputs[index];
}

const PtxType& Operation::type(size_t index) const {
  if (index >= types.size()) refuse();
  return types[index];
}

Values lower(Emitter& emit, const Operation& operation) {
  if (operation.has("cluster") || operation.has("shared::cluster") || operation.has("bulk"))
    operation.refuse();
  for (const auto attempt :
       {lower_on_memory, lower_between_threads, lower_on_matrices, lower_on_reals, lower_on_integers}) {
    if (auto results = attempt(emit, operation)) return std::move(*results);
  }
  operation.refuse();
}

}  // namespace kautopsy::instrument::cuda
