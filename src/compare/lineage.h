// What is known of each value's past. Tensors have no identity in a run, so they are followed by their
// contents.
#pragma once

#include <deque>

#include "compare/candidates.h"
#include "compare/gaps.h"

namespace kautopsy::analysis::comparing {

struct Trace {
  Index partner = none;    // the other run's value that it was judged against
  Index candidate = none;  // the difference that has reached it
  Index through = none;    // the first unmatched launch that has changed it since it was judged
  Index chain = 0;         // how many of those there were
  Index previous = none;   // the value that the last of them was given
  Index source = none;     // the judged value that it is, or is only a cast of
  Index maker = none;      // the matched launch that made it
  float noise = 0;
  float error = 0;    // from its partner
  uint8_t views = 0;  // how often it was rearranged since `source`
  bool is_known = false;
  bool is_of_other_work = false;  // it and its partner come from other operators or arguments
  bool is_by_statistics = false;
};

class Lineage {
 public:
  // `first_noise` is what launches before the recorded ones may have left.
  Lineage(const Tables& tables, Candidates& candidates, double first_noise);

  const Trace& own(size_t side, Index value) const { return traces_.at(side)[value]; }
  // Its own trace, or else that of the value of which it is a rearranged view.
  Trace of(size_t side, Index value) const;
  // The judged value that has its numbers, or `none`.
  Index root(size_t side, Index value) const;

  // Whether two values, apart from casts and views, were judged together.
  bool are_kin(const Both<Trace>& traces) const;

  void set_judged(Both<Index> values, Trace trace);
  // The same for the result of a matched pair.
  void set_made(Both<Index> values, Both<Index> makers, const Trace& trace);
  void pass_unmatched(size_t side, Index entry);
  void begin_step();

  // The noise to assume for an input of unknown origin, which may be a part of a recent result.
  double recent_noise(Both<const Value*> input) const;
  double recent_noise() const;
  double largest_noise() const { return largest_noise_; }
  double forward_noise() const { return forward_noise_; }
  // The error of the small results of this step and the last, which the host may have read.
  double noise_on_host() const { return std::max(small_noise_[0], small_noise_[1]); }

 private:
  struct Recent {
    Both<const Value*> values;
    double noise;
  };

  void set_trace(size_t side, Index value, const Trace& trace);
  Trace trace_after(size_t side, Index entry, const Value& output);

  const Tables& tables_;
  Candidates& candidates_;
  Both<std::vector<Trace>> traces_;
  Both<std::vector<Index>> roots_;  // by family
  std::deque<Recent> recent_;
  double first_noise_;
  double largest_noise_;
  double forward_noise_;
  Both<double> small_noise_{};
};

}  // namespace kautopsy::analysis::comparing
