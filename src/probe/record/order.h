// Which tasks the program has ordered: by streams, events, barriers and its own waits. All of it is
// thread-safe.
#pragma once

#include "probe/probe.h"
#include "probe/task.h"

namespace kautopsy::probe {

// Gives the task its `past`. It must have its id.
void place_in_order(const Flight& flight);

// As host_knows() of a task, for all that the stream had at that time.
void host_knows(const LiveStream& stream, Id before);
// Call it before any task can pass the gate.
void pass_on_through(LiveTask& gate);

// Only on proof, so that no reading is reused wrongly and no suspect is cleared.
bool is_surely_before(const LiveTask& earlier, const LiveTask& later);

// For these, tasks count as ordered where facts are missing or too many, so that no race is made up.
bool is_known_to_host(const LiveTask& task);
// A task that a gate still holds back comes after everything.
bool are_ordered(const LiveTask& one, const LiveTask& other);
// Also, no gate can change that.
bool are_ordered_for_good(const LiveTask& one, const LiveTask& other);

void count_stream(const LiveStream& stream, bool is_open);
// Whether the open streams can run two tasks side by side.
bool tasks_may_overlap();

}  // namespace kautopsy::probe
