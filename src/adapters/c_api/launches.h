// The launches of the C API that have not ended, and the last that have. Thread-safe.
#pragma once

#include <deque>
#include <map>

#include "c_api/accesses.h"
#include "c_api/delivery.h"
#include "c_api/task_table.h"

namespace kautopsy::probe::api {

struct Launch {
  TaskRef task;
  Ref<Operator> description;
  Id serial = 0;
  std::shared_ptr<Delivery> delivery;  // if it was chosen
  Id overflow = 0;                     // the incident
  std::shared_ptr<AccessJudge> judge;  // if it is checked
};

// A task that has no number and is in no journal. It can stand for "one of its launches" in a finding.
Launch unnumbered_launch(KnownTask known);

// Whom a fault with some key may be about.
struct Candidates {
  std::vector<Launch> launches;  // oldest first
  bool are_all = true;           // else older ones have been forgotten
};

class Launches {
 public:
  // Returns the moments at which tensors are wanted, and whether accesses are.
  uint32_t begin(KnownTask known, bool tells_accesses, Id& handle);
  void submit(Id handle, const kautopsy_accesses* batch);
  void deliver(Id handle, const kautopsy_chunk& chunk);
  void end(Id handle);
  // Returns once all that has been delivered is written.
  void close_deliveries();

  std::optional<Launch> find(Id handle);
  // Those that were begun under the key and have not ended, whatever has become of the key since.
  // Of several tasks, the last to be launched has it.
  Candidates running_under(const TaskKey& key);
  // The task's launches that have not ended, or else its last.
  Candidates candidates(const KnownTask& known);
  // The earlier launches of its own stream if there are any, and otherwise all.
  std::vector<TaskRef> around(const LiveTask* launch);
  void note_overflow(Id handle, Id incident);

 private:
  // Null if it has been forgotten. Refuses a handle that cannot be one.
  const Launch* find_open(Id handle) const;
  Wants select_and_record(const Launch& launch, bool tells_accesses);
  void retire(Id handle);

  std::mutex numbering_;
  std::mutex mutex_;
  std::map<Id, Launch> open_;
  uint64_t open_bytes_ = 0;
  Id forgotten_up_to_ = 0;
  std::deque<Launch> ended_;
};

inline Launches& launches() { return PerProcess<Launches>::get(); }

}  // namespace kautopsy::probe::api
