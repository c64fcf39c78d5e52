// Handlers for the signals of a crash. Each passes the signal on to the handler that it displaced.
#pragma once

#include <cstdint>

namespace kautopsy::probe {

// Puts our handlers in front, also of any that the program or a driver has installed since the last call.
void keep_handlers_in_front();

// The same, cheaply: it looks only at SIGSEGV, and not at every launch of a fast stream.
void keep_handlers_in_front_before_launch(uint64_t time_ns);

}  // namespace kautopsy::probe
