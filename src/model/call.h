// An operator of a framework such as PyTorch, which runs inside the call that launches it.
// Enumerators are stored in runs: append only.
#pragma once

#include "model/tensor.h"

namespace kautopsy {

enum class Phase : uint8_t { forward, backward, optimizer };

// What stays the same from step to step. The values of the other arguments are in the task.
struct Call {
  Id id = 0;
  std::string overload;
  Phase phase = Phase::forward;
  std::vector<Parameter> parameters;
  std::vector<Tensor> tensors;  // without contents
  // Of a backward operator: its autograd node, and the forward operator that made that.
  std::string node;
  std::string forward_op;
  Id forward_stack = 0;
};

// Repeats a task that has a Collective, so that a reader can find those quickly.
struct JoinedCollective {
  Task task;
};

// Where a process is that has not called a collective for a while.
struct Whereabouts {
  uint64_t time_ns = 0;  // since the epoch
  Id stack = 0;
  std::vector<Id> last_collectives;  // one task for each group
};

}  // namespace kautopsy
