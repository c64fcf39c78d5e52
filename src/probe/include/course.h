// What an adapter learns of the program's course: what its steps are, and how it ends. All stays for good.
#pragma once

#include "model/endings.h"
#include "model/passes.h"
#include "probe/probe.h"

namespace kautopsy::probe {

void record_passes(const Passes& passes);
// Whether the program has called set_step().
bool has_own_steps();
// Whether a watched block has begun to count from 0 since the last call.
bool have_steps_restarted();

// Call it before the incident is kept, so that no reader sees that alone.
void record_exception(const OperatorException& exception, Needs needs);
void record_fatal_exception(std::string text);
void record_dismissal(uint32_t pid);
// For a process that has done its work, and will end without its exit handlers.
void record_orderly_end();

}  // namespace kautopsy::probe
