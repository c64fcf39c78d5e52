// Some tensors inside a module cannot be mapped from one run to the other, as when tokens are sorted by
// expert or a cache keeps a state. A difference in them is judged by the result of the module that encloses
// it.
#pragma once

#include <map>

#include "compare/ruling.h"

namespace kautopsy::analysis::comparing {

class Enclosures {
 public:
  Enclosures(const Tables& tables, Candidates& candidates, const Comparison& comparison,
             bool is_across_shapes)
      : tables_(tables),
        candidates_(candidates),
        comparison_(comparison),
        is_across_shapes_(is_across_shapes) {}

  // For a new candidate. It does nothing unless the runs' layouts could explain that.
  void enclose(Index candidate, const Evidence& evidence);
  // For the pair that was added last, with B's entry and the candidate that spoils it, if any.
  void follow(Index entry, Index candidate);
  // Judges the modules that have returned before this entry of B. With `none`, all have.
  void settle_before(Index entry);

 private:
  // A module that is running, and in which a candidate has spoilt something.
  struct Call {
    std::string_view module;
    std::optional<size_t> result;  // the last pair in it that has computed real numbers
    bool has_returned = false;     // the module itself was among the launches
  };

  std::optional<std::string_view> forward_module(Index entry) const;
  void settle(Index candidate, const Call& call);

  const Tables& tables_;
  Candidates& candidates_;
  const Comparison& comparison_;
  bool is_across_shapes_;
  std::map<Index, std::string_view> modules_;  // of the candidates that have not left theirs
  std::map<Index, Call> calls_;                // by candidate
};

}  // namespace kautopsy::analysis::comparing
