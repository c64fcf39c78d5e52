#include "torch/facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "probe/threads.h"

namespace kautopsy::pytorch {
namespace {

// Each list is of names without "aten::", "_foreach_" and the underscore that means "in place".
constexpr std::string_view movers =
    " _pad_circular _pad_enum _to_copy _unique2 _unsafe_index alias_copy amax amin aminmax block_diag cat "
    "channel_shuffle clamp clamp_max clamp_min clip clone column_stack concat concatenate constant_pad_nd "
    "contiguous copy cummax cummin diag diag_embed diagonal_backward diagonal_scatter dstack embedding fill "
    "fill_diagonal flatten flip fliplr flipud fmax fmin full full_like gather hstack im2col index index_copy "
    "index_fill index_put _index_put_impl index_select kthvalue masked_fill masked_scatter masked_select max "
    "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices maximum median min minimum msort nan_to_num "
    "narrow_copy new_full pad pad_sequence permute_copy pin_memory _pin_memory pixel_shuffle pixel_unshuffle "
    "put "
    "ravel relu repeat repeat_interleave reshape roll rot90 scalar_tensor scatter select_backward "
    "select_scatter "
    "slice_backward slice_scatter sort stack take take_along_dim threshold threshold_backward tile to "
    "to_dense "
    "to_sparse topk tril triu type_as unique_dim vstack where _pack_padded_sequence _pad_packed_sequence "
    "flatten_dense_tensors lift_fresh_copy ";
constexpr std::string_view negators = " abs absolute copysign neg negative ";
constexpr std::string_view allocators =
    " empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize resize_as ";
constexpr std::string_view adopters = " from_file lift_fresh set ";
constexpr std::string_view reshapers = " _coalesced detach record_stream rename requires_grad set_data ";
// They never look at what `self` held.
constexpr std::string_view overwriters =
    " bernoulli cauchy copy exponential fill geometric log_normal normal random uniform zero ";
// Their kernels take addresses from tensors, or assert.
constexpr std::string_view fault_prone =
    " _assert_async _embedding_bag _index_put_impl _unsafe_index bernoulli binary_cross_entropy bincount "
    "cross_entropy_loss ctc_loss embedding embedding_bag gather index index_add index_copy index_fill "
    "index_put "
    "index_reduce index_select masked_scatter max_unpool2d max_unpool3d multi_margin_loss "
    "multilabel_margin_loss "
    "multinomial nll_loss nll_loss2d nll_loss_forward nll_loss_nd one_hot poisson put repeat_interleave "
    "scatter "
    "scatter_add scatter_reduce take take_along_dim ";

bool is_among(std::string_view names, std::string_view name) {
  return names.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

// Empty unless it is PyTorch's own.
std::string_view base_name(std::string_view name) {
  for (const std::string_view prefix : {"aten::_foreach_", "aten::"}) {
    if (name.starts_with(prefix))
      return name.substr(prefix.size(), name.find_last_not_of('_') + 1 - prefix.size());
  }
  return "";
}

Kind kind_of(const abi::Schema& schema) {
  const std::string_view name = schema.name;
  const std::string_view base = base_name(name);
  if (name == "compiled region" || name == "graph replay") return Kind::region;
  if (name.starts_with("c10d::") && name != "c10d::check_for_nan") return Kind::collective;
  if (is_among(allocators, base)) return Kind::allocates;
  if (is_among(adopters, base)) return Kind::adopts;
  if (schema.only_changes_view || is_among(reshapers, base)) return Kind::reshapes;
  if (is_among(negators, base)) return Kind::negates;
  const bool reduces = std::string_view(schema.overload).ends_with("reduce");
  return is_among(movers, base) && !reduces ? Kind::moves : Kind::computes;
}

Role role_for(const Facts& facts, const abi::Parameter& parameter, size_t index) {
  const std::string_view base = base_name(facts.name);
  const std::string_view name = parameter.name;
  if (facts.kind == Kind::adopts && index == 0) return parameter.is_written ? Role::output : Role::input;
  if (facts.kind == Kind::collective) {
    if (index > 0 || facts.name == "c10d::send") return Role::input;
    return name.starts_with("output") || facts.name.starts_with("c10d::recv") ? Role::output : Role::inout;
  }
  if (parameter.is_out || (parameter.is_written && index == 0 && is_among(overwriters, base)))
    return Role::output;
  // The schemas of the norms do not say that they write these.
  const bool is_running_statistic = name.starts_with("running_") && base.ends_with("_norm");
  if (parameter.is_written || is_running_statistic) return Role::inout;
  const bool gives_only_shape = (index == 0 && (base.ends_with("_like") || base.starts_with("new_"))) ||
                                (name == "other" && (base.ends_with("_as") || base == "to"));
  return gives_only_shape ? Role::workspace : Role::input;
}

struct KnownOperators {
  std::mutex mutex;
  std::map<std::string, Facts> by_schema;
};

}  // namespace

Role Facts::role_of(const abi::Tensor& tensor) const {
  if (tensor.is_result) return Role::output;
  return tensor.slot < parameters.size() ? parameters[tensor.slot].role : Role::input;
}

std::string Facts::name_of(const abi::Tensor& tensor) const {
  std::string base = fmt::format("{}{}", tensor.is_result ? "result" : "arg", tensor.slot);
  if (tensor.is_result && tensor.slot < results.size()) base = results[tensor.slot];
  if (!tensor.is_result && tensor.slot < parameters.size()) base = parameters[tensor.slot].name;
  return tensor.item == abi::no_item ? base : fmt::format("{}[{}]", base, tensor.item);
}

const Facts* define_operator(const abi::Schema& schema) {
  const std::string_view name = schema.name;
  // The functional collectives are made of the plain ones.
  if (name.starts_with("profiler::") || name.find("c10d_functional") != std::string_view::npos)
    return nullptr;
  Facts facts{.name = schema.name,
              .overload = schema.overload,
              .kind = kind_of(schema),
              .is_pointwise = schema.is_pointwise || name.starts_with("aten::_foreach_"),
              .updates_loss_scale = name == "aten::_amp_update_scale_",
              .waits_for_device = is_among(" _local_scalar_dense item is_nonzero ", base_name(name))};
  facts.lets_inputs_go = facts.kind == Kind::collective || name == "compiled region";
  facts.is_torchs_own = !base_name(name).empty();
  facts.may_fault = !facts.is_torchs_own || is_among(fault_prone, base_name(name));
  std::string key = facts.name + "." + facts.overload;
  for (const abi::Parameter& parameter : std::span(schema.parameters, schema.parameter_count)) {
    const Role role = role_for(facts, parameter, facts.parameters.size());
    if (std::string_view(parameter.name) == "non_blocking") facts.non_blocking_slot = facts.parameters.size();
    facts.parameters.push_back({parameter.name, parameter.type, role});
    facts.writes_arguments = facts.writes_arguments || is_written(role);
    key += fmt::format(" {} {}", parameter.type, parameter.name);
  }
  for (const char* result : std::span(schema.results, schema.result_count)) {
    const bool is_free = *result != '\0' && std::ranges::count(facts.parameters, result, &Slot::name) == 0;
    const std::string number = schema.result_count > 1 ? std::to_string(facts.results.size()) : "";
    facts.results.push_back(is_free ? result : "result" + number);
  }
  auto& known = probe::PerProcess<KnownOperators>::get();
  const std::lock_guard lock(known.mutex);
  return &known.by_schema.try_emplace(std::move(key), std::move(facts)).first->second;
}

}  // namespace kautopsy::pytorch
