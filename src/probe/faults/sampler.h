#pragma once

#include <set>
#include <string>

namespace kautopsy::probe {

// The kernels that threads of this process are executing, where their code tells its name.
// It interrupts the busy threads with a signal, so it is only for a process that is about to be ended.
std::set<std::string> sample_running_kernels();

}  // namespace kautopsy::probe
