// Commands and kernels in the probe's terms.
#pragma once

#include "cudart/commands.h"
#include "probe/task.h"

namespace kautopsy::cudart {

// False for a command that is no task.
bool describe(const Command& command, probe::Flight& flight);

// For one that describe() has defined.
Signature signature_of_kernel(const Kernel& kernel);

std::string name_of(const threads::KernelCode& kernel);

}  // namespace kautopsy::cudart
