// Why a NaN or an infinity was made, and what became of it, in words.
#pragma once

#include "analysis/findings.h"

namespace kautopsy::report {

// "0 / 0"; empty if it is not known.
std::string reason_text(std::string_view op, const Nonfinite& facts);
// "weight has exploded to 3e+30"; empty if no input has.
std::string explosion_text(std::string_view op, const Nonfinite& facts);
// "it reached the loss in aten::ones_like at train.py:9"; empty if nothing is known.
std::string fate_text(const analysis::Finding& finding);
std::string_view name_of(Destination destination);
// What a compiled region did when it was run uncompiled; empty for any other launch.
std::string rerun_text(const analysis::Finding& finding);

}  // namespace kautopsy::report
