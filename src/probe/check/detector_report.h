// Turns the detectors of a twin's report into offences.
#pragma once

#include "probe/check/twin_report.h"

namespace kautopsy::probe {

// Several may have one place.
std::vector<Offence> offences_at_detectors(std::span<const char> report, KnownTwin& known,
                                           const TaskRef& launch, const LaunchBounds& bounds);

}  // namespace kautopsy::probe
