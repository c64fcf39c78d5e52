#include "report/text/cause_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "nonfinite/reason.h"
#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

std::string overflow_text(const Nonfinite& facts) {
  const auto result = std::ranges::find(facts.tensors, facts.tensor, &Tensor::name);
  const DType dtype = result != facts.tensors.end() ? result->dtype : DType::unknown;
  const double largest = nonfinite::largest_number(dtype);
  if (largest == 0) return "it overflowed";
  return fmt::format("it overflowed {}, which ends at {:.5g}", kautopsy::name_of(dtype), largest);
}

std::string arithmetic_text(nonfinite::Reason reason, const Nonfinite& facts) {
  const bool has_number = !facts.ingredients.empty() && std::isfinite(facts.ingredients.front().value);
  const std::string number =
      has_number ? fmt::format(" ({})", static_cast<float>(facts.ingredients.front().value)) : "";
  switch (reason) {
    using enum nonfinite::Reason;
    case overflow: return overflow_text(facts);
    case zero_by_zero: return "0 / 0";
    case division_by_zero: return "a division by zero";
    case logarithm_of_zero: return "the logarithm of zero";
    case logarithm_of_negative: return "the logarithm of a negative number" + number;
    case root_of_negative: return "a root of a negative number" + number;
    case outside_domain: return fmt::format("a number{} outside the function's domain", number);
    case infinity_minus_infinity: return "Inf - Inf";
    case zero_times_infinity: return "0 * Inf";
    case infinity_by_infinity: return "Inf / Inf";
    case masked_row: return "a whole row is -Inf";
    case ignored_labels: return "every label is ignored, so the mean is 0 / 0";
    case uncounted_labels: return "probably every label is ignored, which makes the mean 0 / 0";
    case too_few_samples: return "too few elements, which gives 0 / 0";
    default: return "";
  }
}

}  // namespace

std::string reason_text(std::string_view op, const Nonfinite& facts) {
  const nonfinite::Reason reason = nonfinite::reason_for(op, facts);
  std::string text = arithmetic_text(reason, facts);
  if (facts.lost_epsilon &&
      (reason == nonfinite::Reason::zero_by_zero || reason == nonfinite::Reason::division_by_zero))
    text += fmt::format(", since an eps of {:g} is zero in float16", *facts.lost_epsilon);
  return text;
}

std::string explosion_text(std::string_view op, const Nonfinite& facts) {
  if (nonfinite::is_singularity(nonfinite::reason_for(op, facts))) return "";
  // Above any weight or activation of a healthy model. A mask leaves the maximum small, or at the type's end.
  constexpr double exploded = 1e12;
  std::pair<double, const Tensor*> largest{exploded, nullptr};
  for (const Tensor& tensor : facts.tensors) {
    if (tensor.role == Role::output || !is_floating(tensor.dtype) || !tensor.before ||
        !tensor.before->statistics)
      continue;
    const double greatest = std::abs(tensor.before->statistics->max);
    if (greatest > largest.first && greatest != nonfinite::largest_number(tensor.dtype))
      largest = {greatest, &tensor};
  }
  if (largest.second == nullptr) return "";
  const Tensor& input = *largest.second;
  return fmt::format("the input `{}`{} has exploded to {:.3g}", input.name, labelled(" for ", input.label),
                     largest.first);
}

std::string_view name_of(Destination destination) {
  constexpr std::array names{"unknown",  "discarded", "absorbed", "loss",
                             "gradient", "weight",    "host",     "process"};
  return static_cast<size_t>(destination) < names.size() ? names.at(static_cast<size_t>(destination))
                                                         : "unknown";
}

std::string fate_text(const analysis::Finding& finding) {
  const std::string who = finding.fate_launch ? title_with_line(*finding.fate_launch) : "a later launch";
  const std::string at = finding.fate_launch ? at_text(finding.fate_launch->origin) : "";
  if (!finding.fate) return "";
  switch (*finding.fate) {
    case Destination::discarded: return who + " discarded it";
    case Destination::absorbed: return who + " computed finite results from it";
    case Destination::loss: return "it reached the loss" + at;
    case Destination::gradient: return "it reached a gradient" + at;
    case Destination::weight: return "it reached a weight" + at;
    case Destination::host: return "it reached the host" + at;
    case Destination::other_process: return "it was sent to other processes" + at;
    default: return "it is unknown, since no operator was seen to discard it";
  }
}

std::string rerun_text(const analysis::Finding& finding) {
  if (!finding.rerun) return "";
  const Rerun& rerun = *finding.rerun;
  if (!rerun.problem.empty()) return "its operator is not known, since " + rerun.problem;
  if (rerun.op.empty())
    return "the same inputs give finite results uncompiled, so the compiled code alone makes it";
  return fmt::format("uncompiled, {}{}{}{} makes {}{}", rerun.op, labelled(" in ", rerun.node),
                     labelled(" in module ", finding.rerun_site->module.value_or("")),
                     at_text(finding.rerun_site), name_of(rerun.facts.value),
                     labelled(": ", reason_text(rerun.op, rerun.facts)));
}

}  // namespace kautopsy::report
