// The health of a training, as a table and for TensorBoard.
#pragma once

#include "analysis/health.h"

namespace kautopsy::report {

constexpr std::string_view health_csv_header =
    "process,rank,step,time,loss,loss_scale,skipped,skipped_so_far,parameter,weight_norm,gradient_norm,"
    "update_norm\n";

// A row for each parameter, or one without if the step has none.
std::string health_csv_rows(const analysis::Recording& recording, const StepHealth& step);

// An event file is its first event, and then one for each step.
std::string first_tensorboard_event(uint64_t time_ns);
std::string tensorboard_event(const analysis::Recording& recording, const StepHealth& step);

}  // namespace kautopsy::report
