#include "report/text/audit_text.h"

#include <cmath>

#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

using analysis::Finding;
using analysis::ReplicaDrift;

constexpr size_t names_in_a_message = 3;
constexpr size_t camps_shown = 8;

// "a, b, c and 4 more".
std::string names_text(std::span<const std::string> names, uint64_t count, size_t most) {
  const auto shown = names.first(std::min(names.size(), most));
  return joined({shown.begin(), shown.end()}) +
         (count > shown.size() ? fmt::format(" and {} more", count - shown.size()) : "");
}

std::string parameters_text(const AuditFacts& facts, size_t most = names_in_a_message) {
  return names_text(facts.parameters, facts.parameter_count, most);
}

std::string share_text(const AuditFacts& facts) {
  return fmt::format("{} of {} {}", facts.affected, facts.examined,
                     facts.examined < facts.count ? "sampled elements" : "elements");
}

std::string flaw_message(const AuditFacts& facts, const std::string& subject) {
  const std::string_view dtype = name_of(facts.dtype);
  const std::string names = parameters_text(facts);
  switch (facts.flaw) {
    case Flaw::wrong_result:
      if (!is_floating(facts.dtype))
        return fmt::format("{} gave {:.0f} in {} where the CPU gives {:.0f}", subject, facts.found,
                           facts.tensor, facts.expected);
      return fmt::format("{} gave {:.7g} in {} where float64 gives {:.7g}, which is more than {} explains",
                         subject, facts.found, facts.tensor, facts.expected, dtype);
    case Flaw::wrong_copy:
      return fmt::format("{} gave {:.7g} in {} where the original on the other device has {:.7g}", subject,
                         facts.found, facts.tensor, facts.expected);
    case Flaw::wrong_backward:
      return fmt::format(
          "{} has a backward pass that is not the derivative of its forward pass with respect to {}", subject,
          facts.tensor);
    case Flaw::merged_integers:
      return fmt::format("{} merged distinct integers: {:.0f} and {:.0f} are one number in {}", subject,
                         facts.found, facts.expected, dtype);
    case Flaw::lost_updates:
      return fmt::format("{} keeps changing no bit of {}: its updates round away in {}", subject,
                         names.empty() ? "the tensor that it updates" : names, dtype);
    case Flaw::underflow:
      return fmt::format("{} underflowed to zero in {}{}", subject, dtype,
                         labelled(", which affects ", names));
    case Flaw::other_recomputation:
      return fmt::format("{} gave other results when a checkpoint recomputed it than in the forward pass",
                         subject);
    case Flaw::jump:
      return fmt::format("{} jumped from at most {:.3g} to {:.3g}, and its inputs did not", subject,
                         facts.expected, facts.found);
    default: return subject + " has a flaw that this version of kautopsy does not know";
  }
}

std::vector<std::string> evidence_of(const AuditFacts& facts) {
  const std::string_view dtype = name_of(facts.dtype);
  switch (facts.flaw) {
    case Flaw::wrong_result:
      if (!is_floating(facts.dtype))
        return {share_text(facts) + " differ" + labelled(", the first at index ", facts.index)};
      return {fmt::format("{} are beyond rounding, and the relative error of all is {:.2g}",
                          share_text(facts), facts.relative_error),
              fmt::format("the worst{} is off by {:.2g}, where rounding explains {:.2g}",
                          facts.index ? fmt::format(", at index {},", *facts.index) : "",
                          std::abs(facts.found - facts.expected), facts.allowed)};
    case Flaw::wrong_copy: return {share_text(facts) + " differ from their originals"};
    case Flaw::wrong_backward:
      return {
          fmt::format(
              "along one direction, the backward pass gives a slope of {:.5g}, and differences of the "
              "forward pass give {:.5g}",
              facts.found, facts.expected),
          fmt::format("over {} the relative error is {:.2g}; rounding and curvature explain a gap of {:.2g}",
                      counted(facts.repetitions, "direction"), facts.relative_error, facts.allowed)};
    case Flaw::merged_integers:
      return {fmt::format("the {} distinct integers in {} became {} numbers", facts.examined, facts.tensor,
                          facts.examined - std::min(facts.affected, facts.examined))};
    case Flaw::lost_updates:
      return {fmt::format("{} that were updated kept their bits through {}{}", share_text(facts),
                          counted(facts.repetitions, "update"), labelled(", in ", facts.tensor)),
              fmt::format("an update is {:.2g} of its element, and {} needs up to {:.2g}", facts.found, dtype,
                          facts.allowed)};
    case Flaw::underflow:
      return {fmt::format("{} of {} became zero, and they had {:.0f}% of its norm", share_text(facts),
                          facts.tensor, 100 * facts.relative_error),
              fmt::format("the largest was {:.2g}, and the smallest number of {} is {:.2g}", facts.expected,
                          dtype, facts.allowed)};
    case Flaw::other_recomputation:
      return {fmt::format("{} of {} differ; the worst was {:.6g}, and is now {:.6g}", share_text(facts),
                          facts.tensor, facts.expected, facts.found),
              fmt::format("the relative error is {:.2g}, where rounding explains {:.2g}",
                          facts.relative_error, facts.allowed)};
    case Flaw::jump:
      return {fmt::format("the largest magnitude in {} is {:.2g} times its recent peak, after {}",
                          facts.tensor, facts.found / facts.expected, counted(facts.repetitions, "call")),
              fmt::format("since that peak, no input's has changed by more than a factor of {:.2g}",
                          facts.allowed)};
    default: return {};
  }
}

std::string flaw_advice(const AuditFacts& facts, bool is_in_optimizer) {
  const std::string_view better = name_of(facts.sufficient_dtype);
  switch (facts.flaw) {
    case Flaw::wrong_result:
      return "run this operator in a wider type, on the CPU or with another kernel, and send the capture to "
             "its authors";
    case Flaw::wrong_copy:
      return "test the link between these devices, and see that nothing writes to the original during the "
             "copy";
    case Flaw::wrong_backward:
      return "test it with torch.autograd.gradcheck on the same shapes; suppress this if the gradient is a "
             "stand-in";
    case Flaw::merged_integers:
      return fmt::format("compute with them in {}, outside of autocast, and narrow only the final result",
                         better);
    case Flaw::lost_updates:
      if (facts.sufficient_dtype == DType::float64)
        return "see why the updates are so small, as by a tiny learning rate or a vanishing gradient; "
               "float64 would keep them";
      return fmt::format("keep these tensors in {}{}", better,
                         is_in_optimizer ? ", and use autocast for the forward pass" : "");
    case Flaw::underflow:
      return is_in_optimizer ? "keep the parameters and the optimizer's state in float32"
                             : fmt::format("scale the loss, as GradScaler does, or use {}", better);
    case Flaw::other_recomputation:
      return "look for what has changed in between: random numbers that are not restored, a cache, a "
             "counter, or a "
             "module's mode. The gradients are those of the second result";
    case Flaw::jump:
      return "look at this step's batch and shapes. If float64 agrees with it, the formula is unstable for "
             "these inputs";
    default: return "";
  }
}

std::string drift_message(const ReplicaDrift& drift) {
  const std::string what = fmt::format(
      "the replicas of {}", names_text(drift.parameters, drift.parameters.size(), names_in_a_message));
  if (!drift.last_alike_in_step)
    return fmt::format("step {}: {} differed before their first update", drift.seen_in_step, what);
  if (!drift.is_step_certain)
    return fmt::format("steps {} to {}: {} parted", *drift.last_alike_in_step, drift.seen_in_step, what);
  std::string_view cause = "it had no gradient, so something else changed it";
  if (drift.had_alike_gradients == true)
    cause = "its gradient was reduced, so the update or a later write differed";
  if (drift.had_alike_gradients == false) {
    cause = drift.reductions == 0 ? "its gradient was not reduced"
                                  : "its gradient was not reduced, or was changed afterwards";
  }
  return fmt::format("step {}: {} parted: {}", drift.step(), what, cause);
}

std::string drift_advice(const ReplicaDrift& drift) {
  if (!drift.last_alike_in_step) return "make and load the parameters alike on all ranks, or broadcast them";
  if (drift.had_alike_gradients != false)
    return "see that all ranks have the same learning rate and optimizer's state, and that none writes to "
           "the parameter alone";
  if (drift.reductions != 0)
    return "see that the parameter was trainable when the model was wrapped, and that all ranks clip its "
           "gradient alike";
  return "call the wrapper and not its .module, leave no_sync() before the last backward pass, and wrap the "
         "model "
         "after it has been moved or cast";
}

void write_drift(Lines& out, const ReplicaDrift& drift) {
  out.add_field("parted", fmt::format("{} of the {} that a {} should keep alike", drift.parameters.size(),
                                      counted(drift.parameter_count, "parameter"), drift.keeper));
  if (drift.had_alike_gradients == false) {
    out.add_field("gradient", fmt::format("it differed between the ranks, after {} in that step",
                                          counted(drift.reductions, "reducing collective")));
  }
  out.add("  the norm of {} before the update of step {}", drift.parameters.front(), drift.seen_in_step);
  for (const analysis::ReplicaCamp& camp :
       std::span(drift.camps).first(std::min(drift.camps.size(), camps_shown))) {
    out.add("    {:<14.9g} on {} {}", camp.weight_norm, camp.ranks.size() > 1 ? "ranks" : "rank",
            ranges_text({camp.ranks.begin(), camp.ranks.end()}));
  }
  if (drift.camps.size() > camps_shown)
    out.add("    and {}", counted(drift.camps.size() - camps_shown, "more value"));
}

}  // namespace

std::string audit_message(const Finding& finding, const std::string& subject) {
  if (finding.drift) return drift_message(*finding.drift);
  return finding.audit ? flaw_message(*finding.audit, subject)
                       : subject + " failed its audit; the details are lost";
}

std::string audit_advice(const Finding& finding) {
  if (finding.drift) return drift_advice(*finding.drift);
  return finding.audit
             ? flaw_advice(*finding.audit, finding.culprit && finding.culprit->phase() == Phase::optimizer)
             : "";
}

void write_audit(Lines& out, const Finding& finding) {
  if (finding.drift) write_drift(out, *finding.drift);
  if (const auto& facts = finding.audit) {
    std::string_view label = "evidence";
    for (const std::string& line : evidence_of(*facts)) out.add_field(std::exchange(label, ""), line);
    if (facts->parameter_count > names_in_a_message)
      out.add_field("affects", parameters_text(*facts, SIZE_MAX));
    if (finding.count > 1)
      out.add_field("repeats", fmt::format("the audit saw this {} times", finding.count));
  }
  out.add_field("try", audit_advice(finding));
}

void write_audit_totals(Lines& out, const analysis::Autopsy& autopsy) {
  if (!autopsy.audit) return;
  const auto part = [](uint64_t count, std::string_view one, std::string_view many, std::string_view rest) {
    return count != 0 ? fmt::format("{} {}", counted(count, one, many), rest) : "";
  };
  const AuditTotals& totals = *autopsy.audit;
  out.add("kautopsy: audit: {}",
          joined({counted(totals.references, "launch", "launches") + " compared with float64",
                  part(totals.backward_passes, "gradient", "", "with differences"),
                  part(totals.recomputations, "recomputation", "", "with the forward pass"),
                  part(autopsy.replicas_compared, "parameter", "", "across ranks"),
                  totals.steps != 0 ? "the health of " + counted(totals.steps, "step") + " recorded" : ""}));
}

}  // namespace kautopsy::report
