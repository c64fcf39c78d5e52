#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/Analysis/LoopInfo.h>

#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

// The operations whose undefined results are worth following, in a kernel without checks. Most of a kernel's
// integer arithmetic only makes indices from ids and sizes. Following that would add a test to every access,
// and memcheck finds what comes of it.
llvm::DenseSet<const llvm::Instruction*> doubtful_arithmetic(const llvm::Function& kernel, const Sites& sites,
                                                             const llvm::LoopInfo& loops);

}  // namespace kautopsy::instrument
