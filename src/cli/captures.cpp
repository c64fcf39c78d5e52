#include "cli/captures.h"

#include <fmt/core.h>

#include "analysis/autopsy.h"
#include "base/error.h"
#include "cli/places.h"
#include "report/text/phrases.h"
#include "store/capture_file.h"

namespace kautopsy::cli {
namespace {

// The first error's capture, or else the only one.
store::Path capture_in(const store::RunDirectory& run) {
  analysis::Symbols symbols(run);
  const analysis::Autopsy autopsy = analysis::examine(run, nullptr, symbols);
  std::vector<store::Path> captures;
  for (const analysis::Finding& finding : autopsy.findings) {
    if (finding.capture.empty()) continue;
    if (analysis::severity_of(finding.incident.cause) == analysis::Severity::error) return finding.capture;
    captures.push_back(finding.capture);
  }
  if (captures.size() == 1) return captures.front();
  const std::string name = report::path_text(run.path());
  if (captures.empty())
    throw InputError(fmt::format("the run {} has no capture; `kautopsy run --capture N` makes one", name));
  throw InputError(fmt::format("the run {} has {} captures: name one of those that `kautopsy show` lists",
                               name, captures.size()));
}

}  // namespace

store::Path find_capture(const std::string& path) {
  if (path.empty()) return capture_in(store::RunDirectory(latest_runs().front()));
  store::Path folder = folder_meant_by(path);
  if (store::CaptureFile::is_capture(folder)) return folder;
  const store::RunDirectory run(folder);
  std::error_code ignored;
  if (std::filesystem::exists(run.manifest(), ignored)) return capture_in(run);
  throw InputError(fmt::format(
      "{} is not a capture: {}", path,
      std::filesystem::exists(folder, ignored) ? "its file `capture` is missing" : "it does not exist"));
}

}  // namespace kautopsy::cli
