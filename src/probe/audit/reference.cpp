#include "probe/audit/reference.h"

#include <algorithm>
#include <cmath>

#include "numeric/distance.h"

namespace kautopsy::probe::audit {
namespace {

// Enough to cross a jump that the operator's own rounding may have crossed.
constexpr double nudge_in_units = 4;
constexpr uint32_t nudge_patterns = 2;

}  // namespace

Reference::Reference(const Call& call, Portion portion)
    : call_(call), portion_(portion), unit_(call.conduct().coarsest_unit), results_(call.repeat({portion})) {
  for (const CallTensor& tensor : call.tensors) {
    if (tensor.role != Role::workspace) unit_ = std::max(unit_, numeric::unit_of(tensor.dtype));
  }
  unit_ = std::max(unit_, numeric::unit_of(DType::float64));
}

const Values& Reference::sensitivity_of(size_t tensor) {
  if (sensitivities_.empty()) measure_sensitivities();
  return sensitivities_.at(tensor);
}

void Reference::measure_sensitivities() {
  for (const Values& result : results_) sensitivities_.emplace_back(result.size());
  const bool makes_choices = std::ranges::any_of(
      call_.tensors, [](const CallTensor& tensor) { return tensor.is_made && !is_floating(tensor.dtype); });
  // Each pattern runs with both signs, so that every tie is broken both ways.
  for (uint32_t run = 0; run < 2 * nudge_patterns; ++run) {
    const double nudge = (run % 2 == 0 ? nudge_in_units : -nudge_in_units) * unit_;
    const std::vector<Values> moved = call_.repeat({portion_, true, nudge, run / 2, makes_choices});
    for (size_t tensor = 0; tensor < results_.size(); ++tensor) {
      const Values& result = results_[tensor];
      for (size_t index = 0; index < result.size(); ++index) {
        const bool is_there = moved[tensor].size() == result.size() && std::isfinite(moved[tensor][index]);
        const double change = is_there ? std::abs(moved[tensor][index] - result[index]) : INFINITY;
        double& largest = sensitivities_[tensor][index];
        largest = std::fmax(largest, change / nudge_in_units);
      }
    }
  }
}

}  // namespace kautopsy::probe::audit
