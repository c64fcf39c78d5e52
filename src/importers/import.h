// Turns the dumps of msprobe and of Ascend's runtime into a run. docs/reference/import.md describes both.
#pragma once

#include <functional>

#include "importers/survey.h"
#include "store/run_directory.h"

namespace kautopsy::importers {

// `run` must be new or empty. What cannot be read is listed in it as unchecked. Throws InputError, with the
// causes, if nothing can be read. `checkpoint` is called often, and may throw.
void import_dump(const Survey& survey, const store::RunDirectory& run,
                 const std::function<void()>& checkpoint = {});

}  // namespace kautopsy::importers
