#include <fcntl.h>

#include <iostream>

#include "base/error.h"
#include "cli/compared_runs.h"
#include "cli/export_target.h"
#include "cli/verbs.h"
#include "report/export/csv.h"
#include "report/text/compare_data.h"
#include "report/text/compare_text.h"

namespace kautopsy::cli {
namespace {

void save_comparison_csv(const analysis::Comparison& comparison, const ExportTarget& target) {
  const store::Path draft = target.draft();
  store::File file(draft, O_WRONLY | O_CREAT | O_EXCL);
  file.append(report::byte_order_mark);
  const auto write = [&](std::string_view text) {
    target.checkpoint();
    file.append(text);
  };
  report::write_csv(write, comparison);
  target.publish(draft);
}

int compare_and_print(const CompareArguments& arguments) {
  const bool prints_csv = arguments.csv == "-";
  if (prints_csv && arguments.json)
    throw InputError("only one of --json and --csv can go to standard output");
  std::optional<ExportTarget> target;
  if (!arguments.csv.empty() && !prints_csv) target.emplace(arguments.csv, false, arguments.force);
  const ComparedRuns compared(arguments, [&] {
    if (target) target->checkpoint();
  });
  const analysis::Comparison& comparison = compared.comparison;
  if (target) save_comparison_csv(comparison, *target);
  if (prints_csv) report::write_csv([](std::string_view text) { std::cout << text; }, comparison);
  if (arguments.json) {
    report::write_json(std::cout, comparison, arguments.launches);
  } else {
    report::Lines out(prints_csv ? stderr : stdout);
    report::write_comparison(out, comparison, arguments.launches);
  }
  const analysis::Outcome outcome = comparison.outcome();
  const bool fails = outcome == analysis::Outcome::diverged ||
                     (arguments.fail_on_unchecked && outcome == analysis::Outcome::undecided);
  return fails ? exit_status::finding : 0;
}

}  // namespace

int compare(const CompareArguments& arguments) {
  try {
    return compare_and_print(arguments);
  } catch (const std::system_error& error) {
    throw InputError(error.what());
  }
}

}  // namespace kautopsy::cli
