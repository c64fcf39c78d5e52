// Finds the probe, and knows whether it records.
#pragma once

#include "c_api/entry.h"

namespace kautopsy::library {

using probe::api::Entry;

// Null while nothing is recorded. The first call looks at the environment.
const Entry* recording() noexcept;

// Loads the probe without starting it. Null, with the error set, if that fails.
const Entry* loaded_probe() noexcept;

}  // namespace kautopsy::library
