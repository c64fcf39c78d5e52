// A comparison of two runs, in words.
#pragma once

#include "compare/comparison.h"
#include "report/text/lines.h"

namespace kautopsy::report {

std::string_view name_of(analysis::Agreement agreement);
std::string_view name_of(analysis::Basis basis);
std::string_view name_of(analysis::Reason reason);
std::string_view name_of(analysis::Outcome outcome);

// Each is one sentence, and none escapes anything.
std::string outcome_message(const analysis::Comparison& comparison);
std::string divergence_message(const analysis::Divergence& divergence,
                               const analysis::Comparison& comparison);
std::string doubt_message(const analysis::Divergence& doubt, const analysis::Comparison& comparison);
// "at least 12%", if statistics give only a lower bound.
std::string measured_error_text(double error, analysis::Basis basis);
std::string shape_message(const analysis::ShapeNote& note, const analysis::Comparison& comparison);
std::string setting_message(const analysis::SettingDifference& setting);
std::string remark_message(const analysis::Remark& remark);
// They record and compare just the tensors that would settle what is open.
std::vector<std::string> next_commands(const analysis::Comparison& comparison);

void write_comparison(Lines& out, const analysis::Comparison& comparison, bool with_launches);

// Parts that the text, the JSON and the page share.
std::string error_text(double error);
std::vector<uint64_t> coordinates_of(const Tensor& tensor, uint64_t index);
std::string tensor_element_text(const Tensor& tensor, uint64_t index);
std::optional<Statistics> statistics_in(const analysis::TensorComparison& row, size_t side);

struct ArgumentTexts {
  std::string name;
  analysis::Both<std::optional<std::string>> values;
};
ArgumentTexts argument_texts(const analysis::Divergence& divergence, const analysis::ArgumentPair& positions);

// In the order of the launches.
void for_each_row(const analysis::Comparison& comparison,
                  const std::function<void(const analysis::MatchedPair&)>& on_pair,
                  const std::function<void(const analysis::UnmatchedLaunch&)>& on_unmatched);

}  // namespace kautopsy::report
