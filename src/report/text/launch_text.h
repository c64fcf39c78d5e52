// A launch of any runtime, in words. Each line is written if the launch has something to put there.
#pragma once

#include "analysis/views.h"
#include "report/text/lines.h"

namespace kautopsy::report {

// "launch 1 (scale)", or the name of another task.
std::string task_title(const analysis::TaskView& task);
// "launch 1 (scale) at main.c:41", "aten::log at model.py:88", or
// "aten::div in SqrtBackward0 (the backward of aten::sqrt at model.py:88)".
std::string title_with_line(const analysis::TaskView& launch);
// The same, after "step 812, rank 3, blocks.7.attn: ".
std::string title_with_context(const analysis::TaskView& launch);
// How a message names it: a kernel by its number, and a framework's operator by its context.
std::string subject_of(const analysis::TaskView& launch);

// "queue 0", "stream 3", or the device of a framework's operator.
std::string stream_name(const analysis::TaskView& launch);
// "called", "launched" or "enqueued".
std::string_view launch_verb(const analysis::TaskView& launch);
std::string arguments_in_brief(const analysis::TaskView& task);
// "x: input float32[64] at 0x1000".
std::string placed_tensor_text(const Tensor& tensor);

void write_place(Lines& out, std::string_view label, const analysis::CallSite& origin);
// What it is, where it was launched, and its tensors and arguments.
void write_launch_details(Lines& out, const analysis::TaskView& launch);
// The first two parts of that.
void write_launch_heading(Lines& out, const analysis::TaskView& launch);
void write_launch_place(Lines& out, const analysis::TaskView& launch);
// Its line in `show --launches`.
void write_launch_line(Lines& out, const analysis::TaskView& launch);
void write_task_table(Lines& out, std::span<const analysis::TaskView> tasks);

}  // namespace kautopsy::report
