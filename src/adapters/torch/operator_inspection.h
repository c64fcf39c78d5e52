// The readouts around one thread's operators. An operator whose outputs are finite costs one scan of those.
#pragma once

#include "torch/causes.h"
#include "torch/device/driver.h"
#include "torch/parameter_names.h"

namespace kautopsy::pytorch {

class OperatorInspection {
 public:
  // `uncaptured` is a stream that has just been found to record no graph, or null.
  void begin(const abi::Call& call, const Task& task, const Context& context, const DeviceStream* uncaptured);
  // `is_requested` gets the verdict while the tensors are there. `snapshot` and `lasting`, which is a copy of
  // the task, may be null.
  void end(const abi::Call& call, const Task& task, const KnownCall& known, Scopes& scopes,
           const SavedCall* snapshot, bool is_requested, probe::TaskRef lasting);
  // Those that the running launch is to be checked with.
  ToolSet tools() const { return wants_.tools; }
  // Of the operator that has begun.
  bool is_selected() const { return wants_.nonfinite; }

 private:
  void choose(const abi::Call& call, const Task& task);
  Destination destination_of(const abi::Call& call) const;
  bool uses_suspect(const abi::Call& call, Destination destination) const;
  void note_loaded_numbers(const abi::Call& call, const Task& task, const KnownCall& known) const;
  bool is_wanted(const abi::Tensor& tensor) const;
  probe::Depth depth(bool needs_moments) const;
  void readout(const abi::Tensor& tensor, bool needs_moments, Readout& readout, bool is_conditional = false);
  void read_input(const abi::Tensor& tensor, bool needs_moments, Readout& before,
                  bool is_conditional = false);
  void read_what_it_overwrites(const abi::Call& call);
  bool read_outputs(const abi::Call& call, const KnownCall& known, bool needs_moments);
  void read_inputs(const abi::Call& call, const KnownCall& known, bool is_conditional);
  SpikeState spike_state(const Task& task, const KnownCall& known) const;
  void pass(const abi::Call& call, const Task& task, const KnownCall& known, bool is_sampled);
  Operation operation_for(const abi::Call& call, probe::TaskRef launch, const KnownCall& known);

  LostEpsilons epsilons_;
  ParameterNames names_;
  probe::Wants wants_;
  bool watches_spikes_ = false;
  Context context_;
  const DeviceStream* uncaptured_ = nullptr;
  std::vector<Side> sides_;  // one for each tensor of the abi::Call
  std::vector<Scan> scans_;  // that devices are yet to be given
  Inspection record_;        // kept for its memory
};

// For when steps begin to count from 0 again.
void forget_scaled_step();

}  // namespace kautopsy::pytorch
