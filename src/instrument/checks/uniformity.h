#pragma once

#include "instrument/checks/async_copies.h"
#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

// Who must make a call together.
enum class Meeting : uint8_t { barrier, group_function, sub_group_function, none };
Meeting meeting_at(const llvm::Instruction& instruction);

// What the work-items of a group cannot be shown to agree on.
struct Disagreements {
  bool in_meetings = false;  // some may reach one that others miss
  DoubtfulArguments in_copies;
};

// Of a kernel without checks.
Disagreements possible_disagreements(llvm::Function& kernel, const Sites& sites, uint32_t flat_axes);

}  // namespace kautopsy::instrument
