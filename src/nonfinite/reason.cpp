#include "nonfinite/reason.h"

#include <algorithm>
#include <limits>

#include "model/imported.h"
#include "model/operator_traits.h"

namespace kautopsy::nonfinite {
namespace {

class Inquiry {
 public:
  explicit Inquiry(const Making& making) : making_(making), name_(plain_name(making.op)) {
    if (name_.starts_with("foreach_")) name_.erase(0, std::string_view("foreach_").size());
    traits_ = traits_of(name_);
  }

  Reason reason() const {
    const BySpecial<bool>& given = making_.was_given;
    if (given[making_.value] || given[Special::nan]) return Reason::unknown;
    if (given[Special::posinf] || given[Special::neginf])
      return making_.value == Special::nan ? nan_from_infinity() : Reason::unknown;
    return making_.value == Special::nan ? nan_from_numbers() : infinity_from_numbers();
  }

 private:
  bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::count(names, name_) != 0;
  }
  bool is_division() const { return is({"div", "divide", "true_divide", "truediv", "realdiv", "addcdiv"}); }
  bool is_logarithm() const { return is({"log", "log2", "log10", "log1p"}); }

  const Tensor* tensor_named(std::string_view name) const {
    const auto found = std::ranges::find(making_.tensors, name, &Tensor::name);
    return found != making_.tensors.end() ? &*found : nullptr;
  }

  static double size_of(const Tensor& tensor) {
    double size = 1;
    for (const uint64_t extent : tensor.shape) size *= static_cast<double>(extent);
    return size;
  }

  // Null unless its extremes are known.
  static const Statistics* extremes_of(const Tensor& input) {
    if (!input.before) return nullptr;
    const std::optional<Statistics>& known = input.before->statistics;
    return known && known->finite() > 0 && is_known(known->min) ? &*known : nullptr;
  }

  Reason nan_from_infinity() const {
    if (is({"mul", "multiply", "rmul"})) return Reason::zero_times_infinity;
    if (is({"add", "sub", "rsub", "subtract"})) return Reason::infinity_minus_infinity;
    if (is({"softmax", "log_softmax"}))
      return making_.was_given[Special::posinf] ? Reason::infinity_minus_infinity : Reason::masked_row;
    if (!is_division() || making_.ingredients.empty()) return Reason::unknown;
    const double divisor = making_.ingredients.back().value;
    if (std::isinf(divisor)) return Reason::infinity_by_infinity;
    return divisor == 0 && name_ != "addcdiv" ? Reason::zero_by_zero : Reason::unknown;
  }

  Reason nan_from_numbers() const {
    if (is_division()) return Reason::zero_by_zero;
    if (is_logarithm()) return Reason::logarithm_of_negative;
    if (is({"sqrt", "rsqrt", "pow"})) return Reason::root_of_negative;
    if (is({"acos", "arccos", "asin", "arcsin", "acosh", "atanh", "erfinv", "logit"}))
      return Reason::outside_domain;
    if (is({"cross_entropy_loss", "nll_loss", "nll_loss_nd", "nll_loss_forward"}))
      return loss_without_labels();
    if (is({"mean", "std", "var", "std_mean", "var_mean"}) && making_.tensors.size() > 1 &&
        size_of(making_.tensors.front()) <= (name_ == "mean" ? 0 : size_of(making_.tensors.back())))
      return Reason::too_few_samples;
    // Partial sums overflow in both directions.
    return traits_.error_growth == ErrorGrowth::contracts ? overflow_if_possible() : Reason::unknown;
  }

  Reason loss_without_labels() const {
    const Tensor* target = tensor_named("target");
    if (target == nullptr) return making_.tensors.size() == 1 ? Reason::uncounted_labels : Reason::unknown;
    if (size_of(*target) == 0) return Reason::too_few_samples;
    if (is_floating(target->dtype)) return Reason::unknown;
    const Statistics* labels = extremes_of(*target);
    const auto ignored = std::ranges::find(making_.ingredients, "ignore_index", &Ingredient::name);
    if (labels == nullptr || ignored == making_.ingredients.end()) return Reason::uncounted_labels;
    return labels->min == ignored->value && labels->max == ignored->value ? Reason::ignored_labels
                                                                          : Reason::unknown;
  }

  Reason infinity_from_numbers() const {
    if (is_logarithm()) return Reason::logarithm_of_zero;
    if (name_ == "rsqrt") return Reason::division_by_zero;
    if (traits_.infinities == Infinities::by_overflow) return overflow_if_possible();
    if (traits_.infinities != Infinities::at_poles) return Reason::unknown;
    const auto& ingredients = making_.ingredients;
    double divisor = NAN;
    if (!ingredients.empty()) {
      if (name_ == "pow" && ingredients.back().value > 0) return Reason::overflow;
      divisor = (name_ == "pow" ? ingredients.front() : ingredients.back()).value;
    }
    if (std::isnan(divisor)) return has_zero_divisor() ? Reason::division_by_zero : Reason::unknown;
    return divisor == 0 ? Reason::division_by_zero : Reason::overflow;
  }

  bool has_zero_divisor() const {
    const Tensor* divisor = tensor_named(name_ == "div" ? "other" : "tensor2");
    if (name_ == "reciprocal") divisor = tensor_named("self");
    const Statistics* extremes = divisor != nullptr ? extremes_of(*divisor) : nullptr;
    return extremes != nullptr && (extremes->min == 0 || extremes->max == 0);
  }

  // A broken kernel can give an infinity for small numbers too.
  Reason overflow_if_possible() const {
    const bool is_bounded = traits_.error_growth == ErrorGrowth::contracts || is({"sum", "mean"});
    double bound = 1;
    double limit = 0;
    for (const Tensor& tensor : is_bounded ? making_.tensors : std::span<const Tensor>()) {
      if (is_written(tensor.role)) limit = largest_number(tensor.dtype);
      if (tensor.role == Role::output || !is_floating(tensor.dtype)) continue;
      const Statistics* extremes = extremes_of(tensor);
      if (extremes == nullptr) return Reason::overflow;
      bound *= std::max({1.0, -extremes->min, extremes->max}) * size_of(tensor);
    }
    return bound >= limit ? Reason::overflow : Reason::unknown;
  }

  const Making& making_;
  std::string name_;
  OperatorTraits traits_;
};

}  // namespace

Reason reason_for(const Making& making) { return Inquiry(making).reason(); }

Reason reason_for(std::string_view op, const Nonfinite& facts) {
  Making making{op, facts.value, {}, facts.ingredients, facts.tensors};
  for (const Special value : specials) {
    making.was_given[value] = std::ranges::count(facts.ancestors, value, &Ancestor::value) != 0 ||
                              std::ranges::any_of(facts.tensors, [&](const Tensor& tensor) {
                                return tensor.role != Role::output && tensor.before &&
                                       count_of(value, tensor.before->statistics) > 0;
                              });
  }
  return reason_for(making);
}

double largest_number(DType dtype) {
  switch (part_of(dtype)) {
    case DType::float8_e5m2: return 57344;
    case DType::float16: return 65504;
    case DType::bfloat16: return 0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::max();
    case DType::float64: return std::numeric_limits<double>::max();
    default: return 0;
  }
}

}  // namespace kautopsy::nonfinite
