// An operator that has ended, and what was read of its tensors. The probe judges it.
#pragma once

#include "torch/calls.h"
#include "torch/captures.h"
#include "torch/readouts.h"

namespace kautopsy::pytorch {

// One of the Operator's tensors.
struct Side {
  Readout before;
  Readout after;
  probe::MemoryRef storage;  // it has no holder if the tensor is not inspected
  probe::Range span;
  uint64_t count = 0;
  bool is_dense = false;
  bool is_poison = false;  // its first NaN has the mark
  bool is_weight = false;
  std::string label;
  BySpecial<std::vector<Ingredient>> ingredients;
};

enum class SpikeState : uint8_t { unwatched, unseen, admitted };

// Nothing in it keeps a tensor alive.
struct Operation {
  probe::TaskRef launch;
  probe::Ref<Operator> call;
  const Facts* facts = nullptr;
  const Site* site = nullptr;  // of the forward operator, if this is a backward one
  probe::Wants wants;
  bool is_sampled = false;
  bool is_scaled = false;    // by the program's loss scaling
  bool follows_gap = false;  // some operator before it was not inspected
  Destination destination = Destination::unknown;
  std::optional<double> lost_epsilon;
  SpikeState spike = SpikeState::unwatched;
  double largest_scalar = 0;
  std::vector<Side> sides;
  std::vector<probe::ScalarOperand> scalars;
  std::shared_ptr<Growth> growth;
  std::shared_ptr<Node> node;  // if it is a part of a derivative

  // These two are set only while the tensors are still there. The first adds moments and first indices.
  std::function<void(Operation&)> deepen;
  std::function<std::shared_ptr<const SavedCall>()> save;
};

// The operators of one backward formula. Those for norms and powers divide by zero, and then mask that.
struct Node {
  std::vector<probe::MemoryRef> candidates;  // for its results
  std::vector<std::pair<std::shared_ptr<probe::Accusation>, probe::Capturer>> accusations;
};

// The error that a compiled region has just made on this thread, or 0. It is given once.
Id take_error_of_region();

// Of the storages.
probe::Lineage& lineage();

// Records it and has it judged, as it wants. Operations must come in the order in which they ran.
void conclude(Operation& operation);
// After its operations.
void conclude(Node& node);

}  // namespace kautopsy::pytorch
