// Decides what the values that are not finite in an operator's outputs mean.
#pragma once

#include "probe/nonfinite.h"
#include "torch/calls.h"
#include "torch/captures.h"
#include "torch/lineage.h"

namespace kautopsy::pytorch {

// One of the Call's tensors.
struct Side {
  Readout before;
  Readout after;
  StorageRef storage;  // null if it is not inspected
  probe::Range span;
  uint64_t storage_size = 0;
  uint64_t count = 0;
  bool is_dense = false;
  bool is_poison = false;  // its first NaN has the mark
};

// An operator that has ended. Nothing in it keeps a tensor alive.
struct Operation {
  probe::TaskRef launch;
  probe::Ref<Call> call;
  const Facts* facts = nullptr;
  std::string place;
  probe::Wants wants;
  bool is_sampled = false;
  bool is_scaled = false;    // by the program's loss scaling
  bool follows_gap = false;  // some operator before it was not inspected
  std::vector<Side> sides;
  std::vector<probe::ScalarOperand> scalars;
  std::shared_ptr<Growth> growth;
  std::shared_ptr<Node> node;  // if it is a part of a derivative

  // These two are set only while the tensors are still there. The first adds moments and first indices.
  std::function<void(Operation&)> deepen;
  std::function<std::shared_ptr<const SavedCall>()> save;
};

// An error, until it is known to stand.
struct Accusation {
  std::shared_ptr<Trace> origin;
  probe::Inspected inspected;
  Nonfinite facts;
  std::vector<probe::Taint> taints;
};

// The operators of one backward formula. Those for norms and powers divide by zero, and then mask that.
struct Node {
  std::vector<StorageRef> candidates;  // for its results
  std::vector<Accusation> accusations;
};

// Records, and judges, as the operation wants. Operations must come in the order in which they ran.
void conclude(Operation& operation);
// When the formula has returned: forgets the storages that did not outlast it.
void note_survivors(Node& node);
// After its operations.
void conclude(Node& node);

}  // namespace kautopsy::pytorch
