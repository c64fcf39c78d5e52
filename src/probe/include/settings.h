// The settings that `compare` shows where two runs differ in them.
#pragma once

#include "store/settings_schema.h"

namespace kautopsy::probe {

// Adds the variables that bear on numbers, as they are now. No other variable is read, since it may be a
// secret.
store::Settings with_numeric_variables(store::Settings settings);

// For a runtime's own, which are recorded with those variables.
void record_settings(store::Settings settings);

}  // namespace kautopsy::probe
