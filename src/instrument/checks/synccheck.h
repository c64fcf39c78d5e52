// A barrier that not all work-items reach cannot be executed safely. So the kernel becomes a loop, in which
// each work-item runs to its next meeting, and then all vote on where they are. See emit/votes.cl.
#pragma once

#include "instrument/checks/tool_context.h"

namespace kautopsy::instrument {

// Gives each of the kernel's meetings a detector, and marks the end of the prologue. No room may be reserved
// after this. Returns definitions for the support code.
std::string prepare_votes(ToolContext& tool_context, const Traffic& traffic, const ReplacedCopies& copies);

// Call it last: it leaves values whose definitions no longer dominate their uses, which only an emitter that
// gives each value a variable can take.
void add_votes(llvm::Function& kernel);

}  // namespace kautopsy::instrument
