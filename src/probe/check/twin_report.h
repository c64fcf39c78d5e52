// Turns the slots of a twin's report into offences.
#pragma once

#include <span>

#include "probe/check/twins.h"
#include "probe/check/zones.h"
#include "probe/twins.h"

namespace kautopsy::probe {

// What a launch's twin was told, where its arguments alone do not say it.
struct LaunchBounds {
  std::map<uint32_t, Zones> of_arguments;
  Zones shared;
  std::vector<uint32_t> excused;             // arguments that have been reported already
  std::map<uint32_t, TaskRef> last_writers;  // of the arguments with undefined bytes
};

// Gives an offence of a launch its object, with the bounds that the launch's arguments tell.
void describe_object(const TwinObject& source, Offence& offence);

// One for each place. What the twin could not judge is listed as unchecked.
std::vector<Offence> offences_in(std::span<const char> report, KnownTwin& known, const TaskRef& launch,
                                 const LaunchBounds& bounds);

}  // namespace kautopsy::probe
