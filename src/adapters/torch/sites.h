// A place in the Python program from which operators are called.
#pragma once

#include "model/fate.h"
#include "probe/runtime.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

struct Site {
  probe::Ref<Stack> stack;
  std::string place;            // the innermost line outside of torch
  bool is_compiling = false;    // its operators only trace the program
  bool is_recomputing = false;  // a checkpointed forward pass, inside the backward one
  bool is_generating = false;   // under a function called generate()
  bool is_in_pass = false;      // in a module that such a function has called
  bool begins_backward = false;
  bool scales_loss = false;
  bool ends_scaled_step = false;                   // the rest of GradScaler's work
  bool takes_shared_memory = false;                // from another process
  Destination destination = Destination::unknown;  // of the tensors that are used here
  // The same in a checkpoint and in its recomputation. 0 for the work of sharding, which is not.
  uint64_t checkpointed_path = 0;
};

probe::Ref<Stack> stack_of(std::span<const abi::Frame> frames, const char* module);

// Needs Python's lock, which a fork has too.
const Site* define_site(std::span<const abi::Frame> frames, const char* module);

// Where a thread is now; null if that cannot be told. Unless it is stopped, this waits for Python's lock.
probe::Ref<Stack> python_stack(void* python_thread, bool is_stopped);

}  // namespace kautopsy::pytorch
