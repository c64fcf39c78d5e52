// A framework's operators, and the findings about them.
#pragma once

#include "analysis/collectives.h"
#include "report/text/lines.h"

namespace kautopsy::report {

std::string_view name_of(Phase phase);
// Its own, or that of its forward operator.
std::optional<std::string> module_of(const analysis::TaskView& launch);

// "aten::log at model.py:88", or "aten::div in SqrtBackward0, the backward of aten::sqrt at model.py:88".
std::string call_title(const analysis::TaskView& launch);
// The same, after "step 812, rank 3, blocks.7.attn: ".
std::string call_subject(const analysis::TaskView& launch);
// How a value came to be where an operator found it.
std::string call_entry_text(Source source, const analysis::TaskView& launch);

void write_call(Lines& out, const analysis::TaskView& launch);
void write_call_line(Lines& out, const analysis::TaskView& launch);
void write_history(Lines& out, const analysis::Finding& finding);

std::string mismatch_message(const analysis::Finding& finding);
void write_mismatch(Lines& out, const analysis::CollectiveMismatch& mismatch);

}  // namespace kautopsy::report
