// The formats of `export` that are not made of tensors.
#pragma once

#include "cli/verbs.h"
#include "config/watch.h"

namespace kautopsy::cli {

int export_trace(const ExportArguments& arguments, const Selection& selection);
int export_health(const ExportArguments& arguments, const Selection& selection, bool is_for_tensorboard);
// Whether it is a run with training steps and no statistics, so that its CSV can only mean those.
bool has_only_health(const std::string& path);
int export_reproducer(const ExportArguments& arguments, bool is_folder);

}  // namespace kautopsy::cli
