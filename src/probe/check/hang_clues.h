// What the checks can tell of a launch that hangs: the loop that spins, and inputs that are not finite.
#pragma once

#include <span>

#include "probe/check/twins.h"

namespace kautopsy::probe {

// Of the report of a twin that is running. It takes a second.
std::optional<BadAccess> spinning_loop_in(std::span<const char> report, KnownTwin& known,
                                          const LiveTask& launch);

// Writes them for the incident, if the launch was checked.
void explain_hang(const Flight& flight, Id incident);

}  // namespace kautopsy::probe
