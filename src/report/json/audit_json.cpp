#include <array>

#include "report/json/json_parts.h"
#include "report/text/audit_text.h"

namespace kautopsy::report {
namespace {

Json flaw_json(const AuditFacts& facts) {
  constexpr std::array names{"unknown",   "result",        "backward", "integers", "updates",
                             "underflow", "recomputation", "jump",     "copy"};
  const auto flaw = static_cast<size_t>(facts.flaw);
  return {{"check", names.at(flaw < names.size() ? flaw : 0)},
          {"tensor", or_null(facts.tensor)},
          {"dtype", name_of(facts.dtype)},
          {"sufficient_dtype", or_null(std::string(name_of(facts.sufficient_dtype)))},
          {"affected", facts.affected},
          {"examined", facts.examined},
          {"index", or_null(facts.index)},
          {"found", facts.found},
          {"expected", facts.expected},
          {"allowed", facts.allowed},
          {"relative_error", facts.relative_error},
          {"parameters", facts.parameters},
          {"parameter_count", facts.parameter_count}};
}

Json drift_json(const analysis::ReplicaDrift& drift) {
  const auto camp_json = [](const analysis::ReplicaCamp& camp) {
    return Json{{"ranks", camp.ranks}, {"weight_norm", camp.weight_norm}};
  };
  return {{"check", "replicas"},
          {"parameters", drift.parameters},
          {"parameter_count", drift.parameters.size()},
          {"last_alike_in_step", or_null(drift.last_alike_in_step)},
          {"seen_in_step", drift.seen_in_step},
          {"gradient_was_reduced", or_null(drift.had_alike_gradients)},
          {"values", list_of(drift.camps, camp_json)}};
}

}  // namespace

void add_audit(Json& json, const analysis::Finding& finding) {
  Json audit;
  if (finding.audit) audit = flaw_json(*finding.audit);
  if (finding.drift) {
    audit = drift_json(*finding.drift);
    json["step"] = finding.drift->step();
  }
  if (!audit.is_null()) audit["advice"] = audit_advice(finding);
  json["audit"] = std::move(audit);
}

Json audit_totals_json(const analysis::Autopsy& autopsy) {
  if (!autopsy.audit) return nullptr;
  return {{"references", autopsy.audit->references},
          {"gradients", autopsy.audit->backward_passes},
          {"recomputations", autopsy.audit->recomputations},
          {"replicas", autopsy.replicas_compared},
          {"steps", autopsy.audit->steps}};
}

}  // namespace kautopsy::report
