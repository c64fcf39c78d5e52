#pragma once

#include "probe/incidents.h"
#include "probe/process/code_owner.h"

namespace kautopsy::probe {

// Gives the draft its cause, and its culprit or suspects, for a thread that is parked in `code`.
void assign_blame(const StoppedCode& code, IncidentDraft& draft);

}  // namespace kautopsy::probe
