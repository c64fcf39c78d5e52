#pragma once

namespace kautopsy::probe {

void add_check_listeners();

}  // namespace kautopsy::probe
