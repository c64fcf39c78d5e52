#pragma once

#include "probe/incidents.h"
#include "probe/inspect/provenance.h"

namespace kautopsy::probe {

// A value that a launch could have read.
struct Taint {
  std::string tensor;
  Special value;
  ValueOriginRef origin;
  std::optional<size_t> operand;  // none for a scalar
  std::optional<uint64_t> first_index;
};

// A finding that may be written later.
struct Accusation {
  ValueOriginRef origin;
  Inspected inspected;
  size_t operand;
  Nonfinite facts;
  std::vector<Taint> taints;
  Cause cause = Cause::nonfinite_error;
  bool is_exact = false;  // an infinity that is the true limit, as of 1 / 0, and no overflow
};

// Whether its value's fate is to be followed. These two need provenance_mutex().
bool is_undecided(Id incident);
// `launch` may be null.
void record_fate(Id incident, Destination destination, const TaskRef& launch);

// Writes one launch's findings, or counts them as repeats. All but add_evidence() need provenance_mutex().
class NonfiniteFindings {
 public:
  explicit NonfiniteFindings(Inspected& inspected) : inspected_(inspected) {}

  // `facts` are about the operand with that index. Returns the incident that stands for the finding.
  Id keep(Cause cause, size_t operand, Nonfinite facts, std::span<const Taint> ancestors);
  // For a repeat that needs a finding of its own.
  Id keep_again(const Accusation& repeat);
  nonfinite::Reason reason_for(size_t operand, Special value, const BySpecial<bool>& was_given);
  // With all that a finding needs, and no hold on any tensor.
  Inspected lasting_copy();
  void add_consequence(Id incident, const std::string& tensor, Special value, uint64_t count);
  // Slow: it saves a capture.
  void add_evidence() const;

 private:
  void deepen();
  void add_ancestors(std::span<const Taint> taints, Nonfinite& facts, IncidentDraft& draft) const;

  Inspected& inspected_;
  Id new_error_ = 0;
  bool deserves_capture_ = false;
  Id followed_ = 0;
};

}  // namespace kautopsy::probe
