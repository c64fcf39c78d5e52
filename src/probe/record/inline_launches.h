// The probe's boundary for a runtime whose launches run inside the call that makes them. It keeps its own
// launches in flight, and answers for them through its Runtime. The rules of probe.h hold.
#pragma once

#include "model/call.h"
#include "probe/faults/incidents.h"
#include "probe/probe.h"

namespace kautopsy::probe {

using Needs = std::span<const store::DefinitionRef>;

// Gives a launch its id, number, thread, time, step and range.
void stamp_launch(const Runtime& runtime, Task& launch);

void record_launch(const Task& launch, Needs needs, Progress progress);
// For one that has been recorded.
void record_progress(Id launch, Progress progress);
void record_inspection(const Inspection& inspection, Needs needs);
void count_open_inspections(int change);

// These stay for good.
void record_evidence(const Evidence& evidence);
void record_whereabouts(const Whereabouts& whereabouts, Needs needs);
// For a process whose launcher gave it none.
void record_rank(uint32_t rank);

}  // namespace kautopsy::probe
