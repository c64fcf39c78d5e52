#pragma once

#include <kautopsy/kautopsy.h>

namespace kautopsy::probe::api {

// Writes the finding first, and then what can be read from the device.
void report_fault(const kautopsy_fault* given);

}  // namespace kautopsy::probe::api
