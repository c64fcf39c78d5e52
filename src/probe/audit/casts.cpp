// Distinct integers, such as positions, that become one number in a floating-point type.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "numeric/distance.h"
#include "probe/audit/accuracy.h"
#include "probe/audit/check.h"
#include "probe/threads.h"

namespace kautopsy::probe::audit {
namespace {

// Positions and times are few. Larger tensors of integers are data.
constexpr uint64_t most_integers = 1 << 22;
// Reading a device waits for it.
constexpr uint64_t period_on_devices = 64;

int digits_of(DType dtype) {
  const auto precision = numeric::precision_of(dtype);
  return precision ? precision->fraction_bits + 1 : static_cast<int>(8 * size_of(dtype));
}

double rounded(double value, DType dtype) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits_of(dtype))), exponent - digits_of(dtype));
}

// All large floating-point numbers are whole, and they count nothing.
bool are_counts(const Values& values, DType dtype) {
  const double limit = std::ldexp(1.0, std::min(digits_of(dtype), digits_of(DType::float64)));
  return std::ranges::all_of(
      values, [&](double value) { return std::abs(value) <= limit && value == std::floor(value); });
}

bool judge_integers(const Call& call, size_t tensor, Values integers, DType source, DType target) {
  const auto is_exact = [&](double value) { return std::abs(value) <= std::ldexp(1.0, digits_of(target)); };
  if (!are_counts(integers, source) || std::ranges::all_of(integers, is_exact)) return false;
  std::ranges::sort(integers);
  integers.erase(std::ranges::unique(integers).begin(), integers.end());
  const double largest = std::max(-integers.front(), integers.back());
  const bool fits_single = largest <= std::ldexp(1.0, digits_of(DType::float32));
  AuditFacts facts{.flaw = Flaw::merged_integers,
                   .tensor = call.name_of(tensor),
                   .dtype = target,
                   .sufficient_dtype = fits_single ? DType::float32 : DType::float64,
                   .examined = integers.size(),
                   .count = call.tensors[tensor].count};
  for (size_t index = 1; index < integers.size(); ++index) {
    const double merged = rounded(integers[index], target);
    if (merged != rounded(integers[index - 1], target) || facts.affected++ != 0) continue;
    facts.found = integers[index - 1];
    facts.expected = integers[index];
    facts.allowed = merged;
  }
  if (facts.affected != 0) report(call, facts, call.facts.place);
  return facts.affected != 0;
}

bool may_be_integers(const Call& call, const CallTensor& tensor) {
  if (tensor.role != Role::input || tensor.count < 2 || tensor.count > most_integers) return false;
  // A divisor is a length or a total, and rounding it costs no more than rounding the quotient.
  if (call.facts.is_division && !tensor.is_in_first_argument) return false;
  if (!is_floating(tensor.dtype)) return size_of(tensor.dtype) > 1;
  // Autocast narrows the factors of a product.
  return !is_narrow(tensor.dtype) &&
         (call.facts.is_cast || call.facts.error_growth == ErrorGrowth::contracts);
}

class CastCheck : public Check {
 public:
  bool wants(Call& call) override {
    const CallFacts& facts = call.facts;
    const bool converts = facts.is_cast || facts.error_growth == ErrorGrowth::contracts ||
                          (facts.is_elementwise && facts.flow == Flow::computes);
    return converts && facts.is_built_in && facts.phase == Phase::forward &&
           std::ranges::any_of(call.tensors,
                               [&](const CallTensor& one) { return may_be_integers(call, one); });
  }

  void judge(const Call& call) override {
    const auto result = std::ranges::find_if(call.tensors, &CallTensor::is_made);
    if (result == call.tensors.end() || !is_floating(result->dtype)) return;
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      const CallTensor& source = call.tensors[index];
      if (!may_be_integers(call, source) || digits_of(source.dtype) <= digits_of(result->dtype) ||
          !is_due(call, index))
        continue;
      if (is_floating(source.dtype) && !are_counts(call.after(index, Portion::excerpt), source.dtype))
        continue;
      if (judge_integers(call, index, call.after(index, Portion::whole), source.dtype, result->dtype)) return;
    }
  }

  std::string_view omission() const override { return "its integers were not checked"; }

 private:
  // Whenever it has grown, since a longer sequence has larger positions.
  bool is_due(const Call& call, size_t tensor) {
    const CallTensor& source = call.tensors[tensor];
    if (source.is_on_host && !is_floating(source.dtype)) return true;
    const std::lock_guard lock(mutex_);
    auto& [calls, largest] = seen_[call.facts.site + tensor];
    const bool has_grown = source.count > std::exchange(largest, std::max(largest, source.count));
    return calls++ % period_on_devices == 0 || has_grown;
  }

  std::mutex mutex_;
  std::unordered_map<uint64_t, std::pair<uint64_t, uint64_t>> seen_;
};

}  // namespace

bool judge_range(const Reference& reference, size_t tensor) {
  const Call& call = reference.call();
  const DType dtype = call.tensors[tensor].dtype;
  return call.facts.is_range && is_floating(dtype) &&
         judge_integers(call, tensor, reference.of(tensor), DType::float64, dtype);
}

Check& cast_check() { return PerProcess<CastCheck>::get(); }

}  // namespace kautopsy::probe::audit
