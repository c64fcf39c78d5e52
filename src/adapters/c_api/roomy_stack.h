// The scans keep tens of kilobytes on the stack, and a runtime may call from a fiber that has less.
#pragma once

#include <functional>

namespace kautopsy::probe::api {

// On the same thread, but on a stack of its own. What it throws is thrown on.
void on_roomy_stack(const std::function<void()>& action);

}  // namespace kautopsy::probe::api
