#include <fcntl.h>

#include <iostream>

#include "base/error.h"
#include "cli/export_target.h"
#include "cli/exports.h"
#include "cli/opened_run.h"
#include "report/export/trace.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"

namespace kautopsy::cli {

int export_trace(const ExportArguments& arguments, const Selection& selection) {
  const OpenedRun opened(arguments.path);
  analysis::Symbols symbols(opened.run());
  const analysis::Autopsy autopsy = analysis::examine(opened.run(), nullptr, symbols);
  const uint64_t kept = autopsy.launches_kept();
  report::TraceOutcome outcome;
  const auto trace = [&](const std::function<void()>& checkpoint, const auto& write) {
    ProgressLine progress("exporting", kept, checkpoint);
    outcome = report::write_trace(autopsy, symbols, selection, progress, write);
    if (outcome.launches == 0 && selection != Selection())
      throw InputError("nothing was exported: the selection matches no launch");
  };
  if (arguments.output == "-") {
    trace({}, [](std::string_view text) { std::cout << text; });
  } else {
    const ExportTarget target(arguments.output, false, arguments.force);
    store::File file(target.draft(), O_WRONLY | O_CREAT | O_EXCL);
    trace([&] { target.checkpoint(); }, [&](std::string_view text) { file.append(text); });
    target.publish(target.draft());
  }
  report::Lines out(stderr);
  for (const std::string& problem : outcome.damage) out.add("kautopsy: {}", problem);
  if (kept < autopsy.launch_count)
    out.add("kautopsy: the run has kept {} of its {} launches", kept, autopsy.launch_count);
  if (arguments.output != "-") {
    out.add("kautopsy: exported {} to {}, for ui.perfetto.dev",
            report::counted(outcome.launches, "launch", "launches"), arguments.output);
  }
  return outcome.damage.empty() ? 0 : exit_status::bad_input;
}

}  // namespace kautopsy::cli
