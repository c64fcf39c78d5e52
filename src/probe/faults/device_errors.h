// Faults as a device with its own memory reports them: as a failed task, or as an error from a later wait.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "probe/incidents.h"
#include "probe/record/tracker.h"

namespace kautopsy::probe {

// Tells the tasks that failed by their own doing from those that went down with them.
void judge_failures(std::span<const Observation> seen);

void judge_failed_wait(const LiveStream& stream, std::span<const TaskRef> awaited, std::string_view call,
                       int32_t code);

// Tasks are going to fail without any fault, as when the program has failed a gate.
void note_benign_failure();

// A wait has succeeded, so the device's next error is a new one.
void note_healthy_wait(const LiveStream& stream);

}  // namespace kautopsy::probe
