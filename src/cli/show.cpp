#include <iostream>

#include "base/error.h"
#include "cli/opened_run.h"
#include "cli/verbs.h"
#include "report/export/sarif.h"
#include "report/json/json.h"
#include "report/text/text.h"
#include "report/text/watched.h"

namespace kautopsy::cli {
namespace {

void show_capture(const store::Path& folder, bool json) {
  analysis::Symbols symbols;
  const analysis::CaptureView capture = analysis::view_of(store::CaptureFile(folder), symbols);
  report::Lines out(stdout);
  if (json) {
    report::write_json(std::cout, capture);
  } else {
    report::write_capture(out, capture);
  }
}

void show_run(const OpenedRun& opened, const ShowArguments& arguments) {
  analysis::Symbols symbols(opened.run());
  analysis::Autopsy autopsy = analysis::examine(opened.run(), nullptr, symbols);
  autopsy.folder = opened.shown_path();
  arguments.ci_files.write(autopsy);
  if (arguments.sarif) {
    std::cout << report::sarif_of(autopsy, "");
    return;
  }
  if (arguments.json) {
    report::write_json(std::cout, autopsy, symbols, arguments.launches);
    return;
  }
  report::Lines out(stdout);
  if (arguments.launches) report::write_launches(out, autopsy, symbols);
  report::write_watched(out, autopsy);
  report::write_autopsy(out, autopsy, report::Detail::full);
}

}  // namespace

int show(const ShowArguments& arguments) {
  const OpenedRun opened(arguments.path);
  if (store::CaptureFile::is_capture(opened.shown_path())) {
    if (arguments.sarif || !arguments.ci_files.suppressions.empty())
      throw InputError("a capture has no findings: name its run");
    show_capture(opened.shown_path(), arguments.json);
  } else {
    show_run(opened, arguments);
  }
  return 0;
}

}  // namespace kautopsy::cli
