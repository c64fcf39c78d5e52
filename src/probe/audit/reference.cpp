#include "probe/audit/reference.h"

#include <algorithm>
#include <cmath>

#include "numeric/distance.h"

namespace kautopsy::probe::audit {
namespace {

// Enough to cross a jump that the operator's own rounding may have crossed.
constexpr double nudge_in_units = 4;
constexpr uint32_t first_patterns = 1;
constexpr uint32_t all_patterns = 12;

}  // namespace

Reference::Reference(const Call& call, Portion portion)
    : call_(call), portion_(portion), unit_(call.conduct().coarsest_unit), results_(call.repeat({portion})) {
  for (const CallTensor& tensor : call.tensors) {
    if (tensor.role != Role::workspace) unit_ = std::max(unit_, numeric::unit_of(tensor.dtype));
  }
  unit_ = std::max(unit_, numeric::unit_of(DType::float64));
}

const Values& Reference::sensitivity_of(size_t tensor) {
  measure_sensitivities(first_patterns);
  return sensitivities_.at(tensor);
}

void Reference::refine() { measure_sensitivities(all_patterns); }

void Reference::measure_sensitivities(uint32_t patterns) {
  if (sensitivities_.empty()) {
    for (const Values& result : results_) sensitivities_.emplace_back(result.size());
  }
  const bool makes_choices = std::ranges::any_of(
      call_.tensors, [](const CallTensor& tensor) { return tensor.is_made && !is_floating(tensor.dtype); });
  const double for_ties_at_zero = makes_choices ? 1e-200 : 0;
  const double least_size = call_.facts.has_coordinates ? 1 : for_ties_at_zero;
  const uint32_t tried = std::exchange(patterns_tried_, std::max(patterns_tried_, patterns));
  // Each pattern runs with both signs, so that every tie is broken both ways.
  for (uint32_t run = 2 * tried; run < 2 * patterns; ++run) {
    const double nudge = (run % 2 == 0 ? nudge_in_units : -nudge_in_units) * unit_;
    const std::vector<Values> moved = call_.repeat({portion_, true, nudge, run / 2, least_size});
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
