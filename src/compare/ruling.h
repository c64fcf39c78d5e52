// The decision on one pair of launches, once its inputs have been assessed.
#pragma once

#include "compare/inputs.h"

namespace kautopsy::analysis::comparing {

struct Output {
  Both<Index> slots;
  Both<Index> values;
  Gap gap;
  Tolerance tolerance;

  bool exceeds(double limit) const { return gap.error > limit; }
  // As far as can be seen.
  bool agrees() const {
    return gap.basis != Basis::nothing && !exceeds(tolerance.expected) &&
           (!gap.is_reordered || gap.basis == Basis::elements);
  }
  bool is_cleared() const { return gap.is_identical || (gap.basis == Basis::elements && agrees()); }
};

struct Evidence {
  const Case& one;
  Both<const Entry*> entries;
  Inputs inputs;
  ScalarDifferences scalars;
  std::vector<Output> outputs;
  Output worst;
};

// Whether a constant differs that is no rounding of the other, however little the results show of that.
bool has_other_constant(const Evidence& evidence);

struct Ruling {
  Agreement agreement = Agreement::close;
  std::optional<Candidate> candidate;  // unless they agree
};

// For launches whose inputs no earlier candidate has reached.
Ruling rule_on(const Evidence& evidence, const Tables& tables, bool is_exact);

// What differs besides the numbers of the outputs.
std::optional<Candidate> other_difference(const Evidence& evidence);

// Whether a kernel may have left a part of its output as it found it, which can be garbage.
bool may_leave_garbage(const Evidence& evidence);

Candidate candidate_at(const Case& one, Reason reason);

}  // namespace kautopsy::analysis::comparing
