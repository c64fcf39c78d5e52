// Which tasks the program has ordered before which, as far as a few recent facts can prove it.
#pragma once

#include <map>

#include "probe/task.h"

namespace kautopsy::probe {

// Not thread-safe.
class Precedence {
 public:
  // Gives the task its `predecessors`. Tasks come in the order of their submission.
  void add(const Flight& flight);
  void forget(Id stream) { by_stream_.erase(stream); }

  static bool is_before(const LiveTask& earlier, const LiveTask& later);

 private:
  std::map<Id, std::shared_ptr<const Predecessors>> by_stream_;  // of every later task there
};

}  // namespace kautopsy::probe
