// Tensors, and the findings about their numbers, in words.
#pragma once

#include "analysis/findings.h"
#include "report/text/lines.h"

namespace kautopsy::report {

std::string_view name_of(Special value);
std::string_view name_of(Source source);
std::string_view name_of(Role role);

// What `subject` did, as one sentence.
std::string nonfinite_message(const analysis::Finding& finding, const std::string& subject);
// "x held NaN, uploaded by clEnqueueWriteBuffer at main.c:41".
std::string ancestor_text(const analysis::AncestorView& view);

std::string contents_text(DType dtype, const Contents& contents);
// A line for each tensor and moment that has contents.
void write_tensor_table(Lines& out, std::string_view indent, std::span<const Tensor> tensors);
void write_ancestors(Lines& out, const analysis::Finding& finding);
void write_consequences(Lines& out, const analysis::Finding& finding);

}  // namespace kautopsy::report
