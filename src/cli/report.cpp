#include <fcntl.h>

#include <iostream>

#include "base/error.h"
#include "cli/compared_runs.h"
#include "cli/export_target.h"
#include "cli/opened_run.h"
#include "cli/verbs.h"
#include "report/page/page.h"
#include "report/text/lines.h"
#include "store/capture_file.h"

namespace kautopsy::cli {
namespace {

std::string page_of_comparison(const CompareArguments& runs, const report::Checkpoint& checkpoint) {
  const ComparedRuns compared(runs, checkpoint);
  analysis::Symbols symbols(compared.b.run());
  return report::comparison_page(compared.comparison, analysis::examine(compared.b.run(), nullptr, symbols),
                                 symbols, checkpoint);
}

std::string page_of(const CompareArguments& runs, const report::Checkpoint& checkpoint) {
  if (runs.paths.size() == 2) return page_of_comparison(runs, checkpoint);
  if (runs.exact || runs.tolerance != 0 || !runs.mapping.empty())
    throw InputError("--exact, --tolerance and --map need two runs to compare");
  const OpenedRun opened(runs.paths.empty() ? "" : runs.paths.front());
  if (store::CaptureFile::is_capture(opened.shown_path()))
    throw InputError("a report is made of a run, and that is a capture; `kautopsy show` prints it");
  analysis::Symbols symbols(opened.run());
  analysis::Autopsy autopsy = analysis::examine(opened.run(), nullptr, symbols);
  autopsy.folder = opened.shown_path();
  return report::run_page(autopsy, symbols, checkpoint);
}

// An earlier report is never lost unasked.
std::string vacant_report_name() {
  std::string name = "kautopsy-report.html";
  for (int number = 2; std::filesystem::exists(std::filesystem::symlink_status(name)); ++number)
    name = fmt::format("kautopsy-report-{}.html", number);
  return name;
}

}  // namespace

int report_page(const ReportArguments& arguments) {
  if (arguments.output == "-") {
    std::cout << page_of(arguments.runs, [] {});
    return 0;
  }
  const std::string output = arguments.output.empty() ? vacant_report_name() : arguments.output;
  if (output.ends_with('/'))
    throw InputError(fmt::format("a report is one file, but {} names a folder", output));
  try {
    const ExportTarget target(output, false, arguments.force);
    const std::string page = page_of(arguments.runs, [&] { target.checkpoint(); });
    store::File(target.draft(), O_WRONLY | O_CREAT | O_EXCL).append(page);
    target.publish(target.draft());
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write {}: {}", output, error.code().message()));
  }
  report::Lines(stderr).add("kautopsy: the report is in {}", output);
  return 0;
}

}  // namespace kautopsy::cli
