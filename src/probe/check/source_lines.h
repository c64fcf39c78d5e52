#pragma once

#include "model/violation.h"
#include "probe/runtime.h"
#include "twin/twin.h"

namespace kautopsy::probe {

// The place with its text. Source that was given as a string is called "<source>", or "<source 2>" and so on
// in a program of several units.
SourceLine source_line(const Defined<Program>& program, const SourcePlace& place);

}  // namespace kautopsy::probe
