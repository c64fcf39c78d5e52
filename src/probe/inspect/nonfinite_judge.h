// Decides what a launch's values that are not finite amount to. docs/findings.md gives the rules.
#pragma once

#include "probe/nonfinite.h"
#include "probe/readouts.h"

namespace kautopsy::probe {

void judge_nonfinite(const Inspected& inspected);

}  // namespace kautopsy::probe
