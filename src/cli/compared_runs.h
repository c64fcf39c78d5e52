// What `compare` and `report A B` share.
#pragma once

#include "cli/opened_run.h"
#include "cli/verbs.h"
#include "compare/comparison.h"

namespace kautopsy::cli {

// The comparison names files of the two runs, so they stay open with it.
struct ComparedRuns {
  ComparedRuns(const CompareArguments& arguments, const std::function<void()>& checkpoint);

  OpenedRun a;
  OpenedRun b;
  analysis::Comparison comparison;
};

}  // namespace kautopsy::cli
