// Gradients and an optimizer's state that are not zero, and too small for their type.
#include <cmath>

#include "numeric/distance.h"
#include "probe/audit/accuracy.h"
#include "probe/audit/check.h"
#include "probe/audit/health.h"
#include "probe/threads.h"

namespace kautopsy::probe::audit {
namespace {

// Of the sum of squares. Every gradient has some elements that are tiny.
constexpr double share_lost = 0.5;
constexpr double noise_in_units = 16;
// So many lost elements may have been meant for one element of a parameter's gradient.
constexpr double terms_in_a_gradient = 1 << 16;

struct Underflow {
  TaskRef launch;
  AuditFacts facts;
};

// The first of the step in each phase, since what follows it is fed by it.
struct OpenUnderflows {
  std::mutex mutex;
  Underflow in_backward;
  Underflow in_optimizer;
};

OpenUnderflows& open_underflows() { return PerProcess<OpenUnderflows>::get(); }

}  // namespace

bool judge_underflow(Reference& reference, size_t tensor, const Values& found) {
  const Call& call = reference.call();
  const CallTensor& result = call.tensors[tensor];
  const Values& expected = reference.of(tensor);
  // What vanishes in the range of float32 has no weight in a training.
  if (call.facts.phase == Phase::forward || !is_narrow(result.dtype) || result.dtype == DType::bfloat16 ||
      found.size() != expected.size())
    return false;
  AuditFacts facts{.flaw = Flaw::underflow,
                   .tensor = call.name_of(tensor),
                   .dtype = result.dtype,
                   .sufficient_dtype = DType::bfloat16,
                   .examined = found.size(),
                   .count = result.count,
                   .allowed = smallest_number(result.dtype)};
  double lost = 0;
  double all = 0;
  for (size_t index = 0; index < found.size(); ++index) {
    const double size = std::abs(expected[index]);
    all += size * size;
    if (found[index] != 0 || size == 0) continue;
    lost += size * size;
    ++facts.affected;
    facts.expected = std::max(facts.expected, size);
  }
  if (!(lost > share_lost * all) ||
      root_mean_square(expected) < noise_in_units * root_mean_square(reference.sensitivity_of(tensor)))
    return false;
  facts.relative_error = std::sqrt(lost / all);
  for (const CallTensor& operand : call.tensors) {
    const bool is_its_partner = call.facts.phase == Phase::optimizer && operand.item == result.item;
    const auto parameter =
        is_its_partner && facts.parameters.empty() ? parameter_at(operand.address) : std::nullopt;
    if (parameter && parameter->has_noise_for_gradient) return false;
    if (parameter) add_parameter_name(facts, parameter->name);
  }
  TaskRef launch = call.launch();
  OpenUnderflows& open = open_underflows();
  const std::lock_guard lock(open.mutex);
  Underflow& first = call.facts.phase == Phase::backward ? open.in_backward : open.in_optimizer;
  if (!first.launch) first = {std::move(launch), std::move(facts)};
  return true;
}

void report_underflow() {
  OpenUnderflows& open = open_underflows();
  std::unique_lock lock(open.mutex);
  Underflow in_backward = std::exchange(open.in_backward, {});
  Underflow in_optimizer = std::exchange(open.in_optimizer, {});
  lock.unlock();
  // A path may fade, as the early times of a recurrent layer do, while others feed all the parameters.
  const bool is_missed =
      in_backward.launch && !(least_scaled_gradient() > terms_in_a_gradient * in_backward.facts.allowed);
  auto& [launch, facts] = is_missed ? in_backward : in_optimizer;
  if (!launch) return;
  if (facts.parameters.empty()) {
    for (std::string& name : parameters_with_zero_gradient()) add_parameter_name(facts, std::move(name));
  }
  report(launch, std::move(facts), "");
}

}  // namespace kautopsy::probe::audit
