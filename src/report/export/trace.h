// A run in the Trace Event Format, which Perfetto opens. docs/reference/export.md describes its tracks.
#pragma once

#include <functional>
#include <set>

#include "analysis/autopsy.h"
#include "base/progress_line.h"
#include "config/selection.h"

namespace kautopsy::report {

struct TraceOutcome {
  uint64_t launches = 0;
  std::set<std::string> damage;
};

// It streams, and keeps only 24 bytes for each task. `progress` counts launches.
TraceOutcome write_trace(const analysis::Autopsy& autopsy, analysis::Symbols& symbols,
                         const Selection& selection, ProgressLine& progress,
                         const std::function<void(std::string_view)>& write);

}  // namespace kautopsy::report
