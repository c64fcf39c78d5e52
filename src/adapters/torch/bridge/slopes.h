// For --audit: what the program's own backward pass makes of a custom operator, beside differences of its
// forward pass. Only the forward pass is run again.
#pragma once

#include <torch/csrc/autograd/function.h>

#include "repeats.h"

namespace kautopsy::pytorch::bridge {

class SlopeHook : public torch::autograd::FunctionPostHook {
  using Tensors = torch::autograd::variable_list;

 public:
  // Does nothing for a call that has no backward pass.
  static void add(bool is_wide, std::shared_ptr<void> ticket) {
    const auto& state = per_thread<Repeats>();
    const std::optional<KeptCall>& kept = state.kept[0];
    if (!kept) return;
    const auto results = last_of(state.event->outputs(), kept->op.schema().returns().size());
    const auto has_node = [](const c10::IValue& one) {
      return one.isTensor() && one.toTensor().defined() && one.toTensor().grad_fn();
    };
    const auto first = std::ranges::find_if(results, has_node);
    if (first == results.end()) return;
    const auto& node = first->toTensor().grad_fn();
    auto hook = std::make_unique<SlopeHook>(*kept, is_wide, std::move(ticket));
    for (size_t slot = 0; slot < results.size(); ++slot) {
      if (has_node(results[slot]) && results[slot].toTensor().grad_fn() == node)
        hook->results_.emplace_back(slot, results[slot].toTensor().output_nr());
    }
    for (size_t slot = 0; slot < state.originals.size(); ++slot)
      hook->add_input(state.originals, slot, *node);
    TORCH_CHECK(!hook->inputs_.empty(), "no one node of autograd stands for it");
    node->add_post_hook(std::move(hook));
  }

  SlopeHook(KeptCall call, bool is_wide, std::shared_ptr<void> ticket)
      : call_(std::move(call)), is_wide_(is_wide), ticket_(std::move(ticket)) {}

  Tensors operator()(const Tensors& made, const Tensors& given) override {
    for (const Input& input : std::exchange(inputs_, {})) {
      std::vector<abi::Slope> slopes;
      const char* problem = problem_of([&] { slopes = slopes_of(input, made, given); });
      if (problem != nullptr || !slopes.empty())
        adapter->judge_slopes(ticket_.get(), input.slots[0], slopes.data(), slopes.size(), problem);
    }
    call_.arguments.clear();
    return made;
  }

  // Compiled autograd refuses a hook without this. Releases differ in whether it is const.
  // NOLINTBEGIN(modernize-use-override,clang-diagnostic-*,readability-convert-member-functions-to-static)
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& /*arguments*/) {}
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& /*arguments*/) const {}
  // NOLINTEND(modernize-use-override,clang-diagnostic-*,readability-convert-member-functions-to-static)

 private:
  static constexpr uint64_t directions = 4;

  // One tensor, which may be passed several times.
  struct Input {
    std::vector<uint16_t> slots;
    std::vector<size_t> edges;
  };

  void add_input(const torch::jit::Stack& originals, size_t slot, const torch::autograd::Node& node) {
    const c10::IValue& value = originals[slot];
    devices_.emplace_back(at::kCPU);
    if (value.isTensorList() && !value.toTensorList().empty())
      devices_.back() = value.toTensorList().get(0).device();
    if (!value.isTensor() || !value.toTensor().defined()) return;
    const at::Tensor& tensor = value.toTensor();
    devices_.back() = tensor.device();
    if (!tensor.requires_grad() || !tensor.is_floating_point()) return;
    Input input;
    for (size_t other = 0; other < originals.size(); ++other) {
      if (originals[other].isTensor() && originals[other].toTensor().is_same(tensor))
        input.slots.push_back(other);
    }
    const torch::autograd::Edge edge = torch::autograd::impl::gradient_edge(tensor);
    for (size_t index = 0; index < node.num_outputs(); ++index) {
      if (node.next_edge(index) == edge) input.edges.push_back(index);
    }
    if (input.slots[0] == slot && !input.edges.empty()) inputs_.push_back(std::move(input));
  }

  static at::Tensor wide_copy(const at::Tensor& tensor) { return copy_on_host(tensor).to(at::kDouble); }

  static double unit_of(const at::Tensor& tensor) {
    if (tensor.element_size() >= 4) return 0x1p-24;
    return tensor.scalar_type() == at::kHalf ? 0x1p-11 : 0x1p-8;
  }

  // The sum of the results, each weighted by its gradient, and the typical error of that sum.
  std::pair<double, double> weighted_results(const Input& input, const at::Tensor& value,
                                             const Tensors& given) const {
    torch::jit::Stack stack;
    for (size_t slot = 0; slot < call_.arguments.size(); ++slot) {
      const bool is_moved = std::ranges::count(input.slots, slot) != 0;
      const c10::IValue kept = is_wide_ ? setting_for(call_, slot, true) : call_.arguments[slot];
      stack.push_back(with_tensors(is_moved ? value : kept, [&](const at::Tensor& tensor) {
        return is_wide_ ? tensor.to(widened(tensor.scalar_type()), false, true)
                        : tensor.to(devices_.at(slot), tensor.scalar_type(), false, true);
      }));
    }
    run_alone(call_.op, stack);
    std::pair<double, double> total;
    for (const auto& [slot, number] : results_) {
      if (!given.at(number).defined()) continue;
      const at::Tensor& result = stack.at(slot).toTensor();
      TORCH_CHECK(result.is_floating_point(), "it has complex results");
      const at::Tensor terms = wide_copy(result) * wide_copy(given[number]);
      total.first += terms.sum().item<double>();
      total.second += terms.norm().item<double>() * unit_of(result);
    }
    return total;
  }

  // Each element moves by a share of itself, so that it keeps its sign.
  std::vector<abi::Slope> slopes_of(const Input& input, const Tensors& made, const Tensors& given) const {
    const Quiet quiet;
    const at::Tensor& kept = call_.arguments.at(input.slots[0]).toTensor();
    const at::Tensor start = kept.to(at::kDouble);
    const at::Tensor gradient = at::zeros_like(start);
    for (const size_t edge : input.edges) {
      if (!made.at(edge).defined()) return {};
      gradient.add_(wide_copy(made[edge]).sum_to_size(start.sizes()));
    }
    if (!gradient.isfinite().all().item<bool>()) return {};
    double unit = unit_of(kept);
    for (const at::Tensor& one : given) unit = one.defined() ? std::max(unit, unit_of(one)) : unit;
    const double least = kept.scalar_type() == at::kHalf ? 0x1p-24 : 0;
    const double fine_step = is_wide_ || kept.element_size() >= 4 ? 0x1p-9 : std::sqrt(unit) / 2;
    const at::ScalarType type = is_wide_ ? at::kDouble : kept.scalar_type();
    const double middle = weighted_results(input, start.to(type), given).first;
    std::vector<abi::Slope> slopes(directions);
    for (uint64_t direction = 0; direction < directions; ++direction) {
      const at::Tensor course = start * pattern_for(start.sizes(), direction);
      abi::Slope& slope = slopes[direction];
      for (const size_t index : {1, 0}) {
        const double step = index == 0 ? fine_step : 4 * fine_step;
        const at::Tensor above = start.add(course, step).to(type);
        const at::Tensor below = start.sub(course, step).to(type);
        const auto [high, noise] = weighted_results(input, above, given);
        const at::Tensor terms = gradient * (above.to(at::kDouble) - below.to(at::kDouble)) / (2 * step);
        const double low = weighted_results(input, below, given).first;
        slope.by_forward[index] = (high - low) / (2 * step);
        slope.by_backward[index] = terms.sum().item<double>();
        // The backward pass has its own rounding, also where the forward pass was run in float64.
        const double rounding = (terms.norm().item<double>() + (is_wide_ ? noise / 0x1p-24 : 0)) * unit;
        // At a kink, the slopes on its two sides differ.
        const double bend = std::abs(high + low - (2 * middle));
        slope.noise = (((2 * noise) + bend) / step) + (4 * rounding) + (least * start.norm().item<double>());
      }
    }
    return slopes;
  }

  KeptCall call_;
  bool is_wide_;
  std::shared_ptr<void> ticket_;
  std::vector<c10::Device> devices_;
  std::vector<Input> inputs_;
  std::vector<std::pair<size_t, size_t>> results_;  // each slot, with its number among the node's inputs
};

}  // namespace kautopsy::pytorch::bridge
