// A run's launches as columns of a few bytes a row, so that a page can hold a million.
//
//   lane, state         numbers in `lanes` and `states`
//   op, module, place   numbers in `texts`
//   launch, time        its number, and microseconds since the first process attached
//   step, phase         one more than the value, and 0 for none
//   nonfinite           bits for NaN, +Inf and -Inf in its results
//   largest, rms        of its results, as logarithm_code()
//   error, tolerance    of a comparison, likewise
//   details             one more than its number in `details`, and 0 for none
#pragma once

#include <limits>

#include "base/progress_line.h"
#include "report/page/document.h"

namespace kautopsy::report {

struct LaunchState {
  std::string_view label;
  std::string_view tone;  // "error", "warning", "doubt" or "muted"; empty if all is well
};

struct Judgement {
  size_t state = 0;
  double error = std::numeric_limits<double>::quiet_NaN();
  double tolerance = std::numeric_limits<double>::quiet_NaN();
};

// A launch that a verdict is about. It and its neighbours are never left out.
struct Focus {
  const analysis::TaskView* launch = nullptr;
  // If the run still has it.
  std::optional<uint64_t> row;
  std::vector<Tensor> tensors;
};

struct TableRequest {
  const analysis::Autopsy& autopsy;
  analysis::Symbols& symbols;
  std::span<const LaunchState> states;
  std::function<Judgement(const analysis::TaskView&)> judge;
  std::vector<Focus>& focuses;
  std::vector<Unchecked>& unchecked;  // gets the damage that only this reading finds
};

bool is_same_process(const Process& one, const Process& other);

Json launch_table(const TableRequest& request, ProgressLine& progress);

}  // namespace kautopsy::report
