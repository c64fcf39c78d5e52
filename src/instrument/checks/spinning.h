// Lets the host see in which loop a launch that hangs is spinning. See ReportHead.
#pragma once

#include <llvm/Analysis/LoopInfo.h>

#include "instrument/checks/twin_frame.h"

namespace kautopsy::instrument {

// Lists the loops that no counter evidently ends in `twin`, and returns their headers. Of a kernel without
// checks.
std::vector<llvm::BasicBlock*> find_open_loops(const llvm::LoopInfo& loops, Twin& twin);

void count_rounds(TwinFrame& frame, std::span<llvm::BasicBlock* const> headers);

}  // namespace kautopsy::instrument
