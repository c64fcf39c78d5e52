// The readouts around one thread's operators. An operator whose outputs are finite costs one scan of those.
#pragma once

#include "torch/device/driver.h"
#include "torch/judge.h"

namespace kautopsy::pytorch {

class OperatorInspection {
 public:
  void begin(const abi::Call& call, const Task& task, const Context& context);
  // `snapshot` may be null. `is_requested` gets the verdict while the tensors are there.
  void end(const abi::Call& call, const Task& task, const KnownCall& known, Scopes& scopes,
           const SavedCall* snapshot, bool is_requested);

 private:
  void choose(const abi::Call& call, const Task& task);
  bool is_wanted(const abi::Tensor& tensor) const;
  probe::Depth depth(bool needs_moments) const;
  void readout(const abi::Tensor& tensor, bool needs_moments, Readout& readout, bool is_conditional = false);
  bool look_at_outputs(const abi::Call& call, const KnownCall& known, bool needs_moments);
  void look_at_inputs(const abi::Call& call, const KnownCall& known, bool is_conditional);
  void pass(const abi::Call& call, const Task& task, const KnownCall& known, bool is_sampled);
  Operation operation_for(const abi::Call& call, const Task& task, const KnownCall& known);

  probe::Wants wants_;
  Context context_;
  std::vector<Side> sides_;  // one for each tensor of the abi::Call
  std::vector<Scan> scans_;  // that devices are yet to be given
  Inspection record_;        // kept for its memory
};

}  // namespace kautopsy::pytorch
