// The differences that have been found in one pair of processes, and what became of them.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

struct SidedEntry {
  uint8_t side = 0;
  Index entry = none;
};

// A difference that may be reported as a Divergence, unless later launches make up for it.
struct Candidate {
  Reason reason = Reason::computation;
  size_t pair = 0;
  Both<Index> entries{none, none};  // of that pair
  Both<Index> blamed{none, none};
  std::string tensor;
  std::vector<ArgumentPair> arguments;
  SidedEntry related;
  bool is_certain = true;
  bool may_be_garbage = false;  // it came in a tensor that may have been allocated and not filled

  bool combines_rows = false;    // it counts only once it reaches a result that each row has for itself
  bool may_be_unmapped = false;  // its module's result agrees, but that does not rule out a mistake

  enum class State : uint8_t {
    confirmed,
    unused,    // made while setting up, and perhaps overwritten before any use
    doubtful,  // perhaps no mistake, unless it spoils a later result
  };
  State state = State::confirmed;
  size_t confirmed_at = 0;  // these three are indices in Comparison::pairs
  size_t last_seen_at = 0;
  size_t healed_at = 0;
  uint64_t inherited_by = 0;
  uint64_t collectives_before = 0;

  bool has_reached_gradients = false;
  bool has_faded = false;  // it sank below the tolerance, so later agreement does not clear it

  bool is_healed() const { return healed_at > last_seen_at && !has_faded; }
};

class Candidates {
 public:
  Index add(Candidate candidate);
  Candidate& operator[](Index index) { return all_[index]; }
  std::vector<Candidate>& all() { return all_; }

  void confirm(Index index, size_t pair);
  // The latest confirmed candidate that still has an effect.
  Index live();
  // Which of two candidates to blame, where both have reached a launch.
  Index stronger(Index a, Index b) const;

 private:
  std::vector<Candidate> all_;
  std::vector<Index> confirmed_;
};

}  // namespace kautopsy::analysis::comparing
