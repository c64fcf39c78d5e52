// Who wants to hear of the switches. They are kept here, since they may come before the probe is loaded.
#pragma once

#include <kautopsy/kautopsy.h>

namespace kautopsy::library {

// Queues a state, unless it is the last one again.
void post_switches(uint32_t switches) noexcept;

// Gives them all that is queued. Inside a callback, it leaves that to the call further out.
void call_subscribers() noexcept;

// These two may throw std::bad_alloc.
void subscribe(kautopsy_switch_function callback, void* user, uint64_t& subscription);
bool unsubscribe(uint64_t subscription);

}  // namespace kautopsy::library
