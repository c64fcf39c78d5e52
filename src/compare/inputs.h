// Whether the inputs of two matched launches agree, and if not, where their difference comes from.
#pragma once

#include "compare/alignment.h"
#include "compare/lineage.h"
#include "compare/pairing.h"
#include "compare/tolerance.h"

namespace kautopsy::analysis::comparing {

// Two launches that are being judged.
struct Case {
  size_t pair = 0;
  Both<Index> entries;
  Both<const LaunchPattern*> patterns;
  const Pairing& pairing;
  bool follows_collective = false;
  Overlap overlap = Overlap::whole;

  bool has_unexplained_shapes() const { return pairing.has_other_shapes && overlap == Overlap::whole; }
};

// A difference in an input that no earlier pair has shown.
struct Arrival {
  Candidate candidate;
  Both<Index> values{none, none};
  bool is_decisive = false;  // it is a divergence even if the outputs' statistics agree
  bool is_changed = false;   // by launches that only one run has; noise in the outputs does not excuse that
};

struct Inputs {
  std::vector<Operand> operands;
  double error = 0;
  double hidden_noise = 0;
  Index candidate = none;
  Index candidate_slot = none;  // B's, where that came in
  int spoilt_count = 0;         // of the inputs that a candidate has reached
  std::optional<Arrival> arrival;
  std::optional<Candidate> doubt;
  std::string other_weight;         // one whose checksum differs, while its statistics do not
  std::optional<SidedEntry> lone;   // a slot that only one launch has
  Both<Index> through{none, none};  // the first unmatched launches on the way to inputs without a partner
  bool is_cleared = true;           // their elements or hashes agree, and not just their statistics
};

class InputAssessor {
 public:
  InputAssessor(const Tables& tables, Lineage& lineage, Candidates& candidates, GapMeter& meter,
                const CompareOptions& options)
      : tables_(tables), lineage_(lineage), candidates_(candidates), meter_(meter), options_(options) {}

  Inputs assess(const Case& one);
  // Call it for two values that agree although no pair has made them. If a candidate had reached one of
  // them, then unmatched launches or views have since made up for it.
  void heal(Both<Index> values, size_t pair);
  // Explains an input that differs, for example as a scaled weight or the result of an unmatched operator.
  Arrival arrival_of(const Case& one, Both<Index> slots, const Gap& gap) const;

 private:
  void assess_pair(const Case& one, Both<Index> slots, Inputs& inputs);
  void assess_strangers(const Case& one, Both<Index> slots, Both<Index> values, Inputs& inputs);
  bool is_only_spread(const Case& one, Both<Index> values) const;
  bool come_from_other_activations(const Both<Trace>& traces) const;
  bool comes_from_set_aside(const Both<Trace>& traces) const;
  void assess_lone(const Case& one, size_t side, Index slot, Inputs& inputs);
  bool is_viewed_otherwise(const Case& one, Both<Index> slots, Both<Index> values) const;
  double inserted_change(Both<Index> values);
  Operand operand_of(Both<Index> values, double noise, Index item) const;
  Tolerance tolerance_for(const Case& one, Index slot_index, Both<Index> values) const;
  void take(Index candidate, Index slot, Inputs& inputs);

  const Tables& tables_;
  Lineage& lineage_;
  Candidates& candidates_;
  GapMeter& meter_;
  const CompareOptions& options_;
};

// Whether a mistake of a percent would have shown.
bool is_sharp(const Gap& gap, const Tolerance& tolerance);
// The error to assume in later launches. It is raised if only statistics show it, since they show a part.
double noise_of(const Gap& gap, const Tolerance& tolerance);
// Whether it is a layer's own tensor, rather than what flows through the layer.
bool is_like_weight(const LaunchPattern& pattern, Index slot);

}  // namespace kautopsy::analysis::comparing
