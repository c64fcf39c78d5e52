#pragma once

#include "base/progress_line.h"
#include "compare/comparison.h"
#include "report/page/document.h"

namespace kautopsy::report {

// Adds the evidence of a divergence, a doubt or a remark: sources, arguments, figures and tensors.
void add_evidence(const analysis::Divergence& divergence, const analysis::Comparison& comparison,
                  ProgressLine& progress, Verdict& verdict);

}  // namespace kautopsy::report
