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

// Writes one launch's findings, or counts them as repeats. All but add_evidence() need provenance_mutex().
class NonfiniteFindings {
 public:
  explicit NonfiniteFindings(Inspected& inspected) : inspected_(inspected) {}

  // `facts` are about the operand with that index. Returns the incident that stands for the finding.
  Id keep(Cause cause, size_t operand, Nonfinite facts, std::span<const Taint> ancestors);
  void add_consequence(Id incident, const std::string& tensor, Special value, uint64_t count);
  void deepen();
  // Slow: it saves a capture.
  void add_evidence() const;

 private:
  void add_ancestors(std::span<const Taint> taints, Nonfinite& facts, IncidentDraft& draft) const;

  Inspected& inspected_;
  Id new_error_ = 0;
  bool deserves_capture_ = false;
  Id followed_ = 0;
};

}  // namespace kautopsy::probe
