#include "torch/bad_indices.h"

#include <array>
#include <cstring>

#include "torch/index_writers.h"
#include "torch/readouts.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// The indices point into the operator's first argument, unless it is told the number of classes.
struct IndexRule {
  std::string_view operators;
  std::string_view parameter;
  Indexed indexed;
  bool counts_from_end = false;  // where an index is negative
};

constexpr auto index_rules = std::to_array<IndexRule>({
    {" embedding embedding_bag ", "indices", Indexed::rows},
    {" embedding_renorm ", "indices", Indexed::rows, true},
    {" cross_entropy_loss multi_margin_loss nll_loss nll_loss2d nll_loss_forward nll_loss_nd ", "target",
     Indexed::classes},
    {" one_hot ", "self", Indexed::classes},
    {" put take ", "index", Indexed::elements, true},
    {" gather index_add index_copy index_reduce index_select scatter scatter_add scatter_reduce ", "index",
     Indexed::axis},
    {" index_fill ", "index", Indexed::axis, true},
    {" index index_put index_put_impl take_along_dim unsafe_index ", "indices", Indexed::axis, true},
});

bool is_parameter(const abi::Call& call, uint16_t slot, std::string_view name) {
  return slot < call.facts->parameters.size() && call.facts->parameters[slot].name == name;
}

std::optional<int64_t> integer_argument(const abi::Call& call, std::string_view name) {
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    if (scalar.kind == abi::ScalarKind::integer && is_parameter(call, scalar.slot, name))
      return scalar.integer;
  }
  return std::nullopt;
}

// In a list of indices, a mask stands for as many axes as it has.
int64_t axis_of_item(const abi::Call& call, const abi::Tensor& indices) {
  int64_t axis = indices.item;
  for (const abi::Tensor* other = call.tensors; other != &indices; ++other) {
    if (other->slot == indices.slot && size_of(dtype_of(other->dtype)) == 1) axis += int64_t{other->rank} - 1;
  }
  return axis;
}

// Says what the indices count, and how many of those there are.
std::optional<BadValue> bounds_of(const abi::Call& call, const IndexRule& rule, const abi::Tensor& indices) {
  const abi::Tensor& indexed = call.tensors[0];
  if (const auto classes = integer_argument(call, "num_classes")) {
    if (*classes <= 0) return std::nullopt;
    return BadValue{.limit = static_cast<uint64_t>(*classes), .indexed = Indexed::classes};
  }
  std::optional<int64_t> axis;
  if (rule.indexed == Indexed::rows) axis = 0;
  if (rule.indexed == Indexed::classes) axis = indexed.rank > 1 ? 1 : 0;
  if (rule.indexed == Indexed::axis)
    axis = indices.item != abi::no_item ? axis_of_item(call, indices) : integer_argument(call, "dim");
  if (indexed.sight != abi::Sight::plain && indexed.sight != abi::Sight::empty) return std::nullopt;
  if (!axis) return BadValue{.limit = indexed.count, .indexed = Indexed::elements};
  if (*axis < 0) *axis += indexed.rank;
  if (*axis < 0 || *axis >= indexed.rank) return std::nullopt;
  return BadValue{.limit = static_cast<uint64_t>(indexed.sizes[*axis]),
                  .indexed = rule.indexed,
                  .axis = static_cast<uint32_t>(*axis)};
}

template <class Integer>
int64_t integer_at(const std::string& bytes, uint64_t position) {
  Integer value = 0;
  std::memcpy(&value, bytes.data() + (position * sizeof value), sizeof value);
  return value;
}

}  // namespace

std::optional<BadIndex> find_bad_index(const abi::Call& call, uint64_t max_count) {
  const std::string name = " " + plain_name(call.facts->name) + " ";
  const auto* const rule = std::ranges::find_if(
      index_rules, [&](const IndexRule& one) { return one.operators.find(name) != std::string_view::npos; });
  if (!call.facts->is_torchs_own || rule == index_rules.end()) return std::nullopt;
  const std::optional<int64_t> ignored = integer_argument(call, "ignore_index");
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (tensor.is_result || !is_parameter(call, tensor.slot, rule->parameter) || !may_hold_indices(tensor) ||
        !is_readable(tensor) || tensor.count > max_count)
      continue;
    std::optional<BadValue> bad = bounds_of(call, *rule, tensor);
    if (!bad) continue;
    const auto limit = static_cast<int64_t>(bad->limit);
    const auto read = dtype_of(tensor.dtype) == DType::int64 ? integer_at<int64_t> : integer_at<int32_t>;
    const std::string bytes = packed_copy(tensor);
    for (uint64_t position = 0; position < tensor.count; ++position) {
      const int64_t index = read(bytes, position);
      if (index == ignored || (index < limit && index >= (rule->counts_from_end ? -limit : 0))) continue;
      bad->tensor = call.facts->name_of(tensor);
      bad->position = position;
      bad->index = index;
      return BadIndex{std::move(*bad), &tensor};
    }
  }
  return std::nullopt;
}

}  // namespace kautopsy::pytorch
