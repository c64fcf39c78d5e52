// A finding that was printed while the program ran, so that the final report need not repeat it.
#pragma once

#include <string>

#include "analysis/autopsy.h"
#include "analysis/finding_groups.h"
#include "report/text/lines.h"

namespace kautopsy::report {

class PrintedFinding {
 public:
  PrintedFinding(const analysis::Finding& finding, const analysis::Autopsy& autopsy);

  bool is(const analysis::Finding& finding) const;
  // Only the lines that the finding has gained since, such as its repeats and other ranks. It is the first.
  void write_news(Lines& out, const analysis::FindingGroup& group, const analysis::Autopsy& autopsy) const;

 private:
  std::shared_ptr<const Process> process_;
  Id incident_;
  std::string text_;
};

}  // namespace kautopsy::report
