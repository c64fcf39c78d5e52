// What the program has released, so that a later use can be named; and the warnings about an allocation's
// end.
#pragma once

#include <optional>

#include "probe/checks.h"

namespace kautopsy::probe {

// Call at the end of its life. Warns if nothing has used it.
void judge_use(Memory& memory) noexcept;
bool are_uses_in_sight();

}  // namespace kautopsy::probe
