// Stored in runs: append only.
#pragma once

#include "model/definitions.h"

namespace kautopsy {

// Says that a process counts its model's forward passes as steps. The last such record holds.
struct Passes {
  // Not 0 once it has turned out to have steps of its own. The tasks before this id belong to step 0.
  Id withdrawn_at = 0;
};

}  // namespace kautopsy
