#include "analysis/assert_causes.h"

namespace kautopsy::analysis {

const Finding* nonfinite_behind(const Finding& fault, const Autopsy& autopsy) {
  const std::string& error = fault.incident.error_name;
  const bool is_assert =
      error.find("assert") != std::string::npos || error.find("ASSERT") != std::string::npos;
  const bool is_refusal = fault.exception && fault.exception->facts.bad_value.value_or(BadValue{}).special;
  if (!(fault.exception ? is_refusal : is_assert) || (!fault.culprit && fault.suspects.empty()))
    return nullptr;
  const TaskView& accused = fault.culprit ? *fault.culprit : fault.suspects.back();
  const Finding* last = nullptr;
  for (const Finding& finding : autopsy.findings) {
    if (finding.incident.cause == Cause::nonfinite_error && finding.culprit &&
        finding.process == fault.process && (is_refusal || finding.culprit->task.step == accused.task.step) &&
        finding.culprit->task.time_ns <= accused.task.time_ns)
      last = &finding;
  }
  return last;
}

}  // namespace kautopsy::analysis
