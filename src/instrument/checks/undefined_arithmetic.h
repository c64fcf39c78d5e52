#pragma once

#include "instrument/checks/marks.h"

namespace kautopsy::instrument {

// Follows the undefined results of these operations to the branches, addresses and stores that they decide.
void add_arithmetic_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps,
                           const llvm::DenseSet<const llvm::Instruction*>& operations);

}  // namespace kautopsy::instrument
