#include "importers/import.h"

#include <system_error>

#include "cli/export_target.h"
#include "cli/verbs.h"
#include "report/text/text.h"

namespace kautopsy::cli {

int import_run(const ImportArguments& arguments) {
  const importers::Survey survey = importers::survey_of(arguments.path);
  const store::RunDirectory run(arguments.output);
  if (importers::lies_inside(run.path(), survey.source)) {
    throw InputError(
        fmt::format("{} lies inside the dump, which is never written to: name a folder outside {}",
                    arguments.output, survey.source.string()));
  }
  try {
    const ExportTarget target(run.path(), true, false);
    const store::RunDirectory draft(target.workplace() / "run");
    importers::import_dump(survey, draft, [&] { target.checkpoint(); });
    target.publish(draft.path());
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write to {}: {}", arguments.output, error.code().message()));
  }
  analysis::Symbols symbols(run);
  report::Lines out(stderr);
  report::write_autopsy(out, analysis::examine(run, nullptr, symbols), report::Detail::brief);
  return 0;
}

}  // namespace kautopsy::cli
