// Calls of NVIDIA's mathematical library and of the device's C library, both of which are ours here.
#pragma once

#include "instrument/cuda/emitter.h"

namespace kautopsy::instrument::cuda {

// Before the checks: what remains is pure, and has scalars only. Says whether it has replaced the call.
bool simplify_library_call(llvm::CallInst& call);

// After them, for a name with libdevice's prefix. Throws a Refusal.
void lower_library_call(llvm::CallInst& call);

}  // namespace kautopsy::instrument::cuda
