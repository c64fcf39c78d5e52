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

// The sources and headers of a launch's program, as far as the run has them.
class KernelSources {
 public:
  // Of a finding's launch.
  KernelSources(const analysis::Recording& recording, Id program);
  // Of a launch that was inspected.
  KernelSources(const store::ProcessFolder& folder, Id program);

  // `text` is the line as the finding quotes it.
  Json excerpt(const analysis::Location& location, const std::string& text, uint32_t radius) const;
  // How the kernel begins, with no line marked. Null unless it is plain where that is.
  Json opening_of(const std::string& kernel) const;

 private:
  void read(const Program& program, const store::Path& journal);

  std::vector<std::string> texts_;
};

}  // namespace kautopsy::report
