#include <sys/wait.h>

#include "analysis/autopsy.h"
#include "base/error.h"
#include "base/progress_line.h"
#include "cli/adapters.h"
#include "cli/captures.h"
#include "cli/child.h"
#include "cli/export_target.h"
#include "cli/exports.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"
#include "report/text/verdict.h"
#include "store/capture_file.h"

namespace kautopsy::cli {
namespace {

// Empty if the capture is no error's, or has been taken out of its run.
std::string error_behind(const store::Path& capture) {
  const store::RunDirectory run(capture.parent_path().parent_path().parent_path());
  if (!std::filesystem::exists(run.manifest())) return "";
  try {
    analysis::Symbols symbols(run);
    for (const analysis::Finding& finding : analysis::examine(run, nullptr, symbols).findings) {
      if (finding.capture == capture &&
          analysis::severity_of(finding.incident.cause) == analysis::Severity::error)
        return printable(report::message_of(finding)).substr(0, kibibyte);
    }
  } catch (const InputError&) {
    return "";  // That manifest is something else's.
  }
  return "";
}

// Returns its exit status. It has named the cause of any other than 0.
int run_writer(const std::vector<std::string>& command, const ExportTarget& target) {
  ProgressLine progress("exporting", 0);
  int interruption = 0;
  int status = 0;
  {
    Child writer(command, {});
    while (!writer.has_ended()) {
      progress.advance(0);
      if (const auto received = writer.wait(std::chrono::milliseconds(100))) {
        interruption = received->signal;
        writer.send(SIGKILL);
      }
    }
    status = writer.wait_status();
  }
  // The target holds it back until the draft is gone.
  if (interruption != 0) static_cast<void>(std::raise(interruption));
  target.checkpoint();
  if (!WIFEXITED(status)) throw std::runtime_error("the writer of the C program was killed");
  return WEXITSTATUS(status);
}

}  // namespace

int export_reproducer(const ExportArguments& arguments, bool is_folder) {
  const store::CaptureFile capture(find_capture(arguments.path));
  const auto adapter = std::ranges::find(adapters(), capture.device().api, &Adapter::api);
  if (adapter == adapters().end()) {
    throw InputError(
        fmt::format("a launch of the API \"{}\" cannot become a C program; `kautopsy replay` runs it",
                    capture.device().api));
  }
  if (const std::vector<std::string> problems = capture.check_blobs(); !problems.empty())
    throw InputError(problems.front());
  const std::string about = error_behind(capture.folder());
  const ExportTarget target(arguments.output, is_folder, arguments.force);
  const int status = run_writer({adapter->helper(), "reproducer", capture.folder(), target.draft(),
                                 is_folder ? "folder" : "file", about},
                                target);
  if (status != 0) return status;
  target.publish(target.draft());

  report::Lines out(stderr);
  const std::string path = report::shell_word(arguments.output);
  out.add("kautopsy: exported {} as a C program. It has the kernel's code and its data. To run it:",
          capture.kernel().name);
  out.add("  {} -lOpenCL -o reproduce && ./reproduce",
          is_folder ? "cd " + path + " && cc main.c" : "cc " + path);
  return 0;
}

}  // namespace kautopsy::cli
