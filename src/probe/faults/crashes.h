// Finds out whom a signal is to be blamed on. The thread that took it only parks in its handler. Another
// thread, which may allocate and call the driver, then has a still picture: the launch at fault cannot end.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace kautopsy::probe {

void start_crash_investigator();

// For the signal handler. `is_fatal` says that no handler of the program's comes after ours.
void park_for_investigation(const siginfo_t& info, const ucontext_t& context, bool is_fatal) noexcept;

// Withdraws the last signal's incident if the program has evidently lived through it.
void review_last_signal(bool exiting);

}  // namespace kautopsy::probe
