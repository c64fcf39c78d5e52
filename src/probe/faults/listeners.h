#pragma once

namespace kautopsy::probe {

void add_fault_listeners();

}  // namespace kautopsy::probe
