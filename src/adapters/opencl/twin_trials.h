// A driver's compiler meets each twin in our helper first, so that its crash or its endless work spares the
// program. The work is not done twice: the helper returns a binary, or fills the driver's cache.
#pragma once

#include "opencl/trial_schema.h"
#include "probe/task.h"

namespace kautopsy::opencl {

// The trials of one twin. They throw Uncheckable if it fails one, and pass if the helper cannot get at the
// device. What has passed is remembered on disk.
class TwinTrials {
 public:
  TwinTrials(cl_device_id device, std::string source, std::string options, std::string kernel);

  // Returns the binary, or else the source must be built.
  std::string try_build() const;

  // PoCL and llvmpipe do most of their compiling at the first launch with each size of group.
  bool compiles_at_launch() const { return compiles_at_launch_; }
  void try_launch(const probe::LiveTask& launch) const;

 private:
  std::string outcome_of(const Trial& trial) const;

  Trial build_;
  std::string driver_;
  bool compiles_at_launch_ = false;
};

}  // namespace kautopsy::opencl
