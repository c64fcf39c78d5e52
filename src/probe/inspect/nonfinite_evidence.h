// Gathers the evidence on a launch's values that are not finite, and carries out the judge's verdicts.
#pragma once

#include "probe/inspect/nonfinite_findings.h"

namespace kautopsy::probe {

// One kind of value in one operand, after the launch.
struct Result {
  size_t operand;
  Special value;
  ValueOriginRef origin;
};

// Where such a value lies.
struct Hideout {
  uint64_t memory;
  Range range;
  Special value;
  uint64_t count = UINT64_MAX;  // if it is not known
};

struct Judged {
  ValueOriginRef error;  // the last that the launch has made or spread
  std::shared_ptr<Accusation> accusation;
  // These two only for a launch that `is_followed`. The accusations have their incidents, and no `inspected`.
  std::vector<Result> results;
  std::vector<std::pair<Accusation, Id>> doubts;
};

bool has_nonfinite(const std::shared_ptr<const Reading>& reading);

// The bytes in which it is followed.
inline Range range_of(const Operand& operand) { return operand.span.value_or(operand.extent.range()); }

// It needs provenance_mutex(), and the provenance of each operand that is not finite. `error_in_step` is the
// last that this step has made or spread, or null.
Judged judge_results(Inspected& inspected, NonfiniteFindings& findings, const ValueOriginRef& error_in_step);

// For operands that have their provenance. Call it in the order in which the launches ran, as far as they
// share memory.
void judge_nonfinite(Inspected& inspected);

}  // namespace kautopsy::probe
