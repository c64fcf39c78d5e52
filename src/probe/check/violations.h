// Writes what the checks find: once for each place, with its repeats counted.
#pragma once

#include <functional>
#include <string>

#include "config/tools.h"
#include "model/incident.h"
#include "model/violation.h"
#include "probe/task.h"

namespace kautopsy::probe {

// A violation, with the definitions that it names.
struct Offence {
  Cause cause = Cause::unknown;
  Violation facts;
  TaskRef launch;  // or else
  std::string_view api;
  std::string call;  // that the program is making
  Ref<Allocation> allocation;
  Ref<Stack> since;
  TaskRef other_task;
};

// The same for offences that are one finding.
std::string place_of(const Offence& offence);

// By its kernel's lines. Those of the host need symbols, so the analysis has the last word.
bool is_suppressed(const Offence& offence);

using CaptureMaker = std::function<void(Evidence&)>;

// `make_capture` is called for the first error that has one and is not suppressed.
void report_offence(const Offence& offence, const CaptureMaker& make_capture = {});

void count_checked_launch(ToolSet tools);
// Those that are open when the process dies are listed as unchecked.
void count_open_checks(int change);

}  // namespace kautopsy::probe
