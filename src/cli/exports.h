// The formats of `export` that are not made of tensors.
#pragma once

#include "cli/verbs.h"
#include "config/watch.h"

namespace kautopsy::cli {

int export_trace(const ExportArguments& arguments, const Selection& selection);
int export_reproducer(const ExportArguments& arguments, bool is_folder);

}  // namespace kautopsy::cli
