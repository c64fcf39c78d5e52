// Follows the values of errors and warnings, until the program has discarded them or they have done harm.
#pragma once

#include <unordered_map>

#include "probe/inspect/nonfinite_evidence.h"

namespace kautopsy::probe {

// All of it needs provenance_mutex().
class Fates {
 public:
  bool is_empty() const { return copies_.empty(); }
  bool has_copy_in(uint64_t memory) const { return copies_.contains(memory); }

  // For each launch, after its verdicts.
  void follow(Inspected& inspected, Judged& judged, NonfiniteFindings& findings);
  // For an error that is reported only now, and whose value lies in those places.
  void begin(const Accusation& accusation, Id incident, std::span<const Hideout> hideouts);
  // What still lies there can no longer be discarded.
  void forget(uint64_t memory);
  void forget_all();

 private:
  struct Verdict;
  struct Trail;

  // The value in one tensor. It is loose until a launch has passed it on or discarded it.
  struct Copy {
    std::shared_ptr<Trail> trail;
    Range range;
    Special value = Special::nan;
    uint64_t loose = 0;  // elements; UINT64_MAX if they were not counted
    TaskRef overwriter;  // the last launch that assigned to a part of it
  };

  std::shared_ptr<Trail> new_trail(const Accusation& accusation, Id incident);
  void add_copy(const std::shared_ptr<Trail>& trail, const Hideout& hideout);
  void read(const Inspected& inspected, const Operand& input, std::vector<Copy>& met);
  void overwrite(const Inspected& inspected, const Operand& output);
  void carry_on(const Inspected& inspected, const Judged& judged, const Copy& met);
  void release(Copy& copy, uint64_t elements);
  static void settle(Trail& trail, Destination destination, const TaskRef& launch);

  std::unordered_map<uint64_t, std::vector<Copy>> copies_;  // by their memory
  std::unordered_map<Id, std::shared_ptr<Verdict>> verdicts_;
  std::vector<std::shared_ptr<Trail>> touched_;  // by the launch at hand
};

}  // namespace kautopsy::probe
