#include "torch/causes.h"

#include <cmath>

#include "numeric/widen.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// NaN if it cannot be read.
double broadcast_element(const abi::Tensor& input, const abi::Tensor& result, uint64_t index) {
  const DType dtype = dtype_of(input.dtype);
  if (input.sight != abi::Sight::plain || input.device.type != 0 || input.data == nullptr ||
      !is_readable(input) || part_of(dtype) != dtype || input.rank > result.rank || index >= result.count)
    return NAN;
  uint64_t place = 0;
  for (uint32_t back = 1; back <= input.rank; ++back) {
    const int64_t size = result.sizes[result.rank - back];
    const uint32_t axis = input.rank - back;
    if (input.sizes[axis] != 1 && input.sizes[axis] != size) return NAN;
    if (input.sizes[axis] != 1) place += index % size * input.strides[axis];
    index /= size;
  }
  double number = 0;
  numeric::widen(dtype, input.data + (place * size_of(dtype)), {&number, 1});
  return number;
}

std::optional<double> epsilon_of(const abi::Call& call) {
  constexpr double rounds_to_zero_in_float16 = 0x1p-25;
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    if (scalar.real <= 0 || scalar.real > rounds_to_zero_in_float16) continue;
    const bool guards = call.facts->error_growth == ErrorGrowth::adds && call.tensor_count > 0 &&
                        dtype_of(call.tensors[0].dtype) == DType::float16;
    if (guards) return scalar.real;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Ingredient> ingredients_of(const abi::Call& call, const abi::Tensor& result, uint64_t index) {
  const Facts& facts = *call.facts;
  const auto belongs = [&](int32_t item) { return item == abi::no_item || item == result.item; };
  std::vector<Ingredient> found;
  for (size_t slot = 0; slot < facts.parameters.size(); ++slot) {
    const auto& [name, type, role] = facts.parameters[slot];
    for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
      if (!facts.is_pointwise || tensor.is_result || tensor.slot != slot || !belongs(tensor.item) ||
          role == Role::output)
        continue;
      found.push_back(
          {name, tensor.storage == result.storage ? NAN : broadcast_element(tensor, result, index)});
    }
    if (name != "self" && name != "other" && name != "exponent" && name != "ignore_index") continue;
    for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
      if (scalar.slot != slot || !belongs(scalar.item)) continue;
      if (scalar.kind == abi::ScalarKind::real) found.push_back({name, scalar.real});
      if (scalar.kind == abi::ScalarKind::integer)
        found.push_back({name, static_cast<double>(scalar.integer)});
    }
  }
  // Without its divisor, the last one would pass for that.
  const bool lacks_divisor = facts.name.starts_with("aten::_foreach_div") && found.size() < 2;
  return lacks_divisor ? std::vector<Ingredient>() : found;
}

std::optional<double> LostEpsilons::follow(const abi::Call& call, uint64_t launch) {
  // Addresses are soon used again.
  constexpr uint64_t reach = 4;
  if (launch > launch_ + reach) storages_.clear();
  const std::optional<double> own = epsilon_of(call);
  if (!own && storages_.empty()) return std::nullopt;
  const std::span tensors(call.tensors, call.tensor_count);
  const bool inherits = std::ranges::any_of(tensors, [&](const abi::Tensor& tensor) {
    return !tensor.is_result && std::ranges::count(storages_, tensor.storage) != 0;
  });
  if (own || (inherits && call.facts->name.find("sqrt") != std::string::npos)) {
    epsilon_ = own.value_or(epsilon_);
    launch_ = launch;
    storages_.clear();
    for (const abi::Tensor& tensor : tensors) {
      if (is_written(call.facts->role_of(tensor))) storages_.push_back(tensor.storage);
    }
  }
  return inherits ? std::optional(epsilon_) : std::nullopt;
}

}  // namespace kautopsy::pytorch
