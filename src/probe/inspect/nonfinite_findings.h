#pragma once

#include <span>

#include "probe/inspect/inspection.h"

namespace kautopsy::probe {

// A value that a launch could have read.
struct Taint {
  std::string tensor;
  Special value;
  ValueOriginRef origin;
  const Operand* operand;  // null for a scalar
  std::optional<uint64_t> first_index;
};

// Values that a launch has left in an operand.
struct Made {
  const Operand& operand;
  const numeric::Marks& marks;
  Special value;
  bool may_be_reinterpreted;  // by their lanes
};

// Lets later launches be listed under it. It needs provenance_mutex().
void count_consequences_of(Incident& incident);

// Writes one launch's findings, or counts them as repeats. All but add_evidence() need provenance_mutex().
class NonfiniteFindings {
 public:
  explicit NonfiniteFindings(const Inspected& inspected) : inspected_(inspected) {}

  // Returns the incident that stands for it.
  Id report(Cause cause, const Made& made, Source source, std::span<const Taint> taints);
  Id keep(Cause cause, Nonfinite facts, std::span<const Taint> taints,
          const std::vector<TaskRef>& rivals = {});
  void note_input(const Taint& taint);
  void add_consequence(Id incident, const std::string& tensor, Special value, uint64_t count);
  // Slow: it saves a capture.
  void add_evidence() const;

 private:
  const Inspected& inspected_;
  Id new_error_ = 0;
  bool deserves_capture_ = false;
  Id followed_ = 0;
};

}  // namespace kautopsy::probe
