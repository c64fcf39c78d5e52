// The thread that polls the tasks in flight a few times a second, and the end of the process.
#pragma once

#include <chrono>

namespace kautopsy::probe {

std::chrono::milliseconds monitor_tick();

// Call once the driver is fully loaded: our exit handler must run before the driver's destructors.
void start_monitor();

// If this is the main thread, pending inspections and checks get their time as soon as it calls exit(). A
// driver that compiles at a launch adds exit handlers later than ours, and those destroy its compiler.
void finish_before_exit_handlers();

// The monitor rests once the process exits. While the exiting thread waits for the device, the driver lives.
void watch_during_exit(bool watches);

// Call as soon as recording begins.
void mark_exit_when_it_comes();

}  // namespace kautopsy::probe
