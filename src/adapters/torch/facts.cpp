#include "torch/facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "probe/threads.h"

namespace kautopsy::pytorch {
namespace {

// Empty unless it is PyTorch's own.
std::string_view base_name(std::string_view name) {
  for (const std::string_view prefix : {"aten::_foreach_", "aten::"}) {
    if (name.starts_with(prefix))
      return name.substr(prefix.size(), name.find_last_not_of('_') + 1 - prefix.size());
  }
  return "";
}

Flow flow_of(const abi::Schema& schema, Flow by_name) {
  const std::string_view name = schema.name;
  if (name == "compiled region" || name == "graph replay") return Flow::opaque;
  if (by_name == Flow::allocates || by_name == Flow::adopts) return by_name;
  if (schema.only_changes_view) return Flow::reshapes;
  if (std::string_view(schema.overload).ends_with("reduce")) return Flow::computes;
  // Every argument is seen here, so a value that none of them has is new.
  return by_name == Flow::fills || by_name == Flow::reinterprets ? Flow::moves : by_name;
}

Role role_for(const Facts& facts, const OperatorTraits& traits, const abi::Parameter& parameter,
              size_t index) {
  const std::string_view base = base_name(facts.name);
  const std::string_view name = parameter.name;
  if (facts.flow == Flow::adopts && index == 0) return parameter.is_written ? Role::output : Role::input;
  if (facts.is_collective) {
    if (index > 0 || facts.name == "c10d::send") return Role::input;
    return name.starts_with("output") || facts.name.starts_with("c10d::recv") ? Role::output : Role::inout;
  }
  if (parameter.is_out || (parameter.is_written && index == 0 && traits.overwrites_first))
    return Role::output;
  // The schemas of the norms do not say that they write these.
  const bool is_running_statistic = name.starts_with("running_") && base.ends_with("_norm");
  if (parameter.is_written || is_running_statistic) return Role::inout;
  const bool gives_only_shape =
      (index == 0 && traits.takes_only_shape) || (name == "other" && (base.ends_with("_as") || base == "to"));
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
  // The functional collectives and FSDP's copies are made of plain operators.
  if (name.starts_with("profiler::") || name.starts_with("fsdp::") ||
      name.find("c10d_functional") != std::string_view::npos)
    return nullptr;
  const std::string_view base = base_name(name);
  const OperatorTraits traits = base.empty() ? OperatorTraits{} : traits_of(base);
  const bool is_collective = name.starts_with("c10d::") && name != "c10d::check_for_nan";
  Facts facts{.name = schema.name,
              .overload = schema.overload,
              .flow = is_collective ? Flow::moves : flow_of(schema, traits.flow),
              .error_growth = traits.error_growth,
              .disposal = traits.disposal,
              .is_collective = is_collective,
              .is_pointwise = schema.is_pointwise || name.starts_with("aten::_foreach_"),
              .updates_loss_scale = name == "aten::_amp_update_scale_",
              .waits_for_device = traits.waits_for_device,
              .lets_inputs_go = is_collective || name == "compiled region",
              .is_torchs_own = !base.empty(),
              .may_fault = base.empty() || traits.may_fault,
              .is_view = schema.only_makes_view,
              .audit = audit_traits_of(base, schema.is_pointwise || name.starts_with("aten::_foreach_"))};
  if (facts.flow == Flow::opaque) facts.disposal = Disposal::discards_neginf;
  if (facts.flow == Flow::adopts) facts.disposal = Disposal::tests;
  std::string key = facts.name + "." + facts.overload;
  for (const abi::Parameter& parameter : std::span(schema.parameters, schema.parameter_count)) {
    const Role role = role_for(facts, traits, parameter, facts.parameters.size());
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
