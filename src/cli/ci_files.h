// The files that a test suite keeps of a run. docs/guides/ci.md describes them.
#pragma once

#include <string>

#include "analysis/autopsy.h"

namespace kautopsy::cli {

// Each is empty unless it is asked for. Both functions throw InputError.
struct CiFiles {
  std::string sarif;
  std::string suppressions;

  // Before the program runs: refuses what could not be written, and removes the SARIF of an earlier run.
  void prepare() const;
  void write(const analysis::Autopsy& autopsy) const;
};

}  // namespace kautopsy::cli
