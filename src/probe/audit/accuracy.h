// The judgements that need a call's results in float64.
#pragma once

#include "probe/audit/reference.h"

namespace kautopsy::probe::audit {

// Each returns whether it has reported the tensor, whose values are `found`.
bool judge_result(Reference& reference, size_t tensor, const Values& found);
bool judge_underflow(Reference& reference, size_t tensor, const Values& found);
bool judge_range(const Reference& reference, size_t tensor);

// An underflow waits for the end of its step, which tells whose gradients it has taken.
void report_underflow();

}  // namespace kautopsy::probe::audit
