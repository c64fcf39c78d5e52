// The JSON that programs read. docs/reference/json.md describes it; fields may be added, but never changed.
#pragma once

#include <ostream>

#include "analysis/autopsy.h"
#include "analysis/capture_view.h"

namespace kautopsy::report {

// Launches are streamed, so memory does not grow with the journal.
void write_json(std::ostream& out, const analysis::Autopsy& autopsy, analysis::Symbols& symbols,
                bool with_launches);

void write_json(std::ostream& out, const analysis::CaptureView& capture);

}  // namespace kautopsy::report
