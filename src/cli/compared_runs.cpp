#include "cli/compared_runs.h"

#include <algorithm>

#include "base/error.h"

namespace kautopsy::cli {
namespace {

// Before any dump is imported, which can take long.
std::string first_path_if_valid(const CompareArguments& arguments) {
  if (std::ranges::any_of(arguments.paths, &std::string::empty))
    throw InputError("a comparison needs two folders, and a name is empty");
  if (!(arguments.tolerance >= 0) || arguments.tolerance >= 1)
    throw InputError("--tolerance is a relative error from 0 to below 1, such as 0.001");
  if (arguments.exact && arguments.tolerance > 0) throw InputError("--exact has no tolerance");
  return arguments.paths.at(0);
}

}  // namespace

ComparedRuns::ComparedRuns(const CompareArguments& arguments, const std::function<void()>& checkpoint)
    : a(first_path_if_valid(arguments)),
      b(arguments.paths.at(1)),
      comparison(analysis::compare_runs({a.run().path(), b.run().path()},
                                        {.exact = arguments.exact,
                                         .tolerance = arguments.tolerance,
                                         .mapping = arguments.mapping,
                                         .shown_paths = {a.shown_path(), b.shown_path()},
                                         .checkpoint = checkpoint})) {}

}  // namespace kautopsy::cli
