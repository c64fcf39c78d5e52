#pragma once

#include "probe/programs.h"

namespace kautopsy::opencl {

// Adds the files that the unit's source and headers include, so that it builds on another machine.
// It reads #include lines without preprocessing: it may take a file too many, and misses one named by a
// macro.
void add_included_files(Unit& unit, probe::ProgramSources& sources);

}  // namespace kautopsy::opencl
