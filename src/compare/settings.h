// The recorded settings in which two processes differ.
#pragma once

#include "compare/launch_table.h"

namespace kautopsy::analysis::comparing {

// It leaves out those that are listed already, and those that only one process has recorded.
void list_other_settings(const Tables& tables, std::vector<SettingDifference>& differences);

}  // namespace kautopsy::analysis::comparing
