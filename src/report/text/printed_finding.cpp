#include "report/text/printed_finding.h"

#include <sstream>
#include <utility>

#include "report/text/text.h"

namespace kautopsy::report {
namespace {

std::string whole_text_of(const analysis::FindingGroup& group, const analysis::Autopsy& autopsy) {
  Lines lines(nullptr);
  write_findings(lines, group, autopsy);
  return lines.text();
}

}  // namespace

PrintedFinding::PrintedFinding(const analysis::Finding& finding, const analysis::Autopsy& autopsy)
    : process_(finding.process),
      incident_(finding.incident.id),
      text_("\n" + whole_text_of({&finding}, autopsy)) {}

bool PrintedFinding::is(const analysis::Finding& finding) const {
  const Process& other = *finding.process;
  return finding.incident.id == incident_ && other.pid == process_->pid && other.host == process_->host &&
         other.start_ns == process_->start_ns;
}

void PrintedFinding::write_news(Lines& out, const analysis::FindingGroup& group,
                                const analysis::Autopsy& autopsy) const {
  std::istringstream lines(whole_text_of(group, autopsy));
  bool has_title = false;
  std::string heading;  // of the rows that follow, which say nothing without it
  for (std::string line; std::getline(lines, line);) {
    const bool is_row = line.starts_with("    ");
    const bool is_new = text_.find("\n" + line + "\n") == std::string::npos;
    if (!is_row) heading = is_new ? "" : line;
    if (!is_new) continue;
    if (!std::exchange(has_title, true))
      out.add("kautopsy: more about the first error, which is printed above:");
    out.add_block("", std::exchange(heading, ""));
    out.add_block("", line);
  }
}

}  // namespace kautopsy::report
