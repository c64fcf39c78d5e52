#pragma once

#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

// Who must make a call together.
enum class Meeting : uint8_t { barrier, group_function, sub_group_function, none };
Meeting meeting_at(const llvm::Instruction& instruction);

// Whether some work-items of a group may reach a meeting that others miss. Of a kernel without checks.
bool may_diverge(llvm::Function& kernel, const Sites& sites, uint32_t flat_axes);

}  // namespace kautopsy::instrument
