// Walks two aligned processes in order, and separates the launches that make an error from those that inherit
// it.
#pragma once

#include <map>

#include "compare/alignment.h"
#include "compare/inputs.h"

namespace kautopsy::analysis::comparing {

struct RemarkCandidate {
  Candidate first;
  uint64_t key = 0;  // the same for its repeats
  uint64_t count = 1;
};

struct Judgement {
  std::vector<Candidate> divergences;
  std::vector<Candidate> doubts;  // the first few
  std::vector<RemarkCandidate> remarks;
};

UnmatchedLaunch unmatched_launch(const LaunchTable& table, uint8_t side, Index entry, size_t next_pair);

// Adds to the comparison's pairs, unmatched launches and figures. The last of its processes are those of
// `tables`.
Judgement judge(const Tables& tables, const Alignment& alignment, const CompareOptions& options,
                GapMeter& meter, Comparison& comparison, const std::function<void(uint64_t)>& advance);

}  // namespace kautopsy::analysis::comparing
