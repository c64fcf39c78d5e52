// The lines around a place in the source: {place, function, first, marked, lines, problem, label}.
// A line is marked only in the text that ran.
#pragma once

#include "report/json/json_parts.h"

namespace kautopsy::report {

// From the file, unless that has changed since the run. `origins` may quote the line itself.
Json host_excerpt(const analysis::Location& location, const Process& process,
                  std::span<const analysis::CallSiteRef> origins, uint32_t radius);

// For a place that has no line.
Json binary_excerpt(const analysis::Location& location);

// `text` is the line as the finding quotes it.
Json kernel_excerpt(const analysis::TaskView& launch, const analysis::Location& location,
                    const std::string& text, uint32_t radius);
// How the kernel begins, with no line marked. Null unless it is plain where that is.
Json kernel_opening(const analysis::TaskView& launch);

}  // namespace kautopsy::report
