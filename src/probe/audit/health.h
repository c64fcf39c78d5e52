// The record of a training's steps, and what the checks learn from it.
#pragma once

#include "probe/audit.h"

namespace kautopsy::probe::audit {

// Writes what has been gathered since the last call, if there is anything.
void record_step(uint64_t step);
// The step under way is never thinned out.
void keep_step_for_good();

// As its optimizer's last step left it.
struct ParameterState {
  std::string name;
  bool is_gradient = false;  // the address was its gradient's
  bool has_noise_for_gradient = false;
};
std::optional<ParameterState> parameter_at(const void* address);
// Whether it is the weight of a parameter that no step has changed.
bool has_never_moved(const void* address);

// In the step under way.
std::vector<std::string> parameters_with_zero_gradient();
// A typical element of the step's smallest gradient, with the loss scale. Infinite if the step is skipped,
// and zero if it is not known.
double least_scaled_gradient();

}  // namespace kautopsy::probe::audit
