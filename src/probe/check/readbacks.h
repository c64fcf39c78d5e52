// Undefined bytes that reach the host. The marks of a region are fetched just before the program's transfer,
// and judged once that has ended.
#pragma once

namespace kautopsy::probe {

// Judging may need the instrumenter, and a program could end while the monitor waits for that. So the monitor
// takes only those that were there at its last visit.
void attend_readbacks();

}  // namespace kautopsy::probe
