#pragma once

#include "base/progress_line.h"
#include "compare/comparison.h"
#include "report/json/json_parts.h"

namespace kautopsy::report {

// Both tensors' histograms, and a map of the elements that differ, as in tensor_picture.h.
// Null unless both runs have the elements.
Json difference_picture(const analysis::TensorComparison& row,
                        const analysis::Both<store::ProcessFolder>& folders, bool is_exact,
                        ProgressLine& progress);

}  // namespace kautopsy::report
