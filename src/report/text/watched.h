// What each process was told to watch, and when.
#pragma once

#include "config/watch.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// "on: --stats --every 2", or "off".
std::string watch_text(const Watch& watch);

void write_watched(Lines& out, const analysis::Autopsy& autopsy);

// A JSON list with an object for each change in each process.
std::string watched_json(const analysis::Autopsy& autopsy);

}  // namespace kautopsy::report
