#include "probe/audit/check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "model/kinds.h"
#include "numeric/distance.h"
#include "probe/audit/health.h"
#include "probe/blocks.h"
#include "probe/incidents.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "store/audit_schema.h"

namespace kautopsy::probe::audit {
namespace {

constexpr size_t max_parameters_named = 8;

struct Reports {
  std::mutex mutex;
  BlockChange block_change;
  std::map<std::pair<Flaw, std::string>, std::optional<uint32_t>> counters;
  AuditTotals totals;
};

Reports& reports() { return PerProcess<Reports>::get(); }

Cause cause_of(Flaw flaw) {
  switch (flaw) {
    case Flaw::wrong_result:
    case Flaw::wrong_copy:
    case Flaw::wrong_backward: return Cause::inaccurate;
    case Flaw::other_recomputation: return Cause::recompute_mismatch;
    case Flaw::jump: return Cause::spike;
    default: return Cause::precision_loss;
  }
}

}  // namespace

void report(const TaskRef& launch, AuditFacts facts, std::string_view subject, const Capturer& capture) {
  IncidentDraft draft(cause_of(facts.flaw));
  {
    Reports& all = reports();
    const std::lock_guard lock(all.mutex);
    if (all.block_change.has_happened()) all.counters.clear();
    const auto [entry, is_new] = all.counters.try_emplace({facts.flaw, std::string(subject)});
    if (is_new) entry->second = new_repeat_counter();
    draft.counter = entry->second;
    if (draft.counter) count_repeat(*draft.counter);
    if (!is_new) return;
  }
  if (severity_of(draft.cause) == Severity::error && !admit_finding()) return;
  draft.blame(launch);
  facts.incident = draft.id;
  recorder().log.keep(facts);
  Evidence evidence{.incident = draft.keep(), .is_final = true};
  if (capture && current_watch().fault_dumps) capture(evidence);
  record_evidence(evidence);
  keep_step_for_good();
}

void report(const Call& call, AuditFacts facts, std::string_view subject) {
  report(call.launch(), std::move(facts), subject, [&](Evidence& evidence) { call.capture(evidence); });
}

void add_parameter_name(AuditFacts& facts, std::string name) {
  if (facts.parameter_count++ < max_parameters_named) facts.parameters.push_back(std::move(name));
}

void count(uint64_t AuditTotals::* total) {
  std::unique_lock lock(reports().mutex);
  // Now and then, for a program that is killed.
  if (!std::has_single_bit(++(reports().totals.*total))) return;
  lock.unlock();
  record_totals();
}

void record_totals() {
  const std::lock_guard lock(reports().mutex);
  recorder().log.keep(reports().totals);
}

bool has_one_shape(const Call& call) {
  return std::ranges::all_of(call.tensors, [&](const CallTensor& tensor) {
    const auto first = std::ranges::find(call.tensors, tensor.item, &CallTensor::item);
    return tensor.count == 1 || std::ranges::equal(tensor.shape, first->shape);
  });
}

bool is_mask(double value, DType dtype) { return std::abs(value) >= (dtype == DType::float16 ? 6e4 : 1e30); }

double root_mean_square(const Values& values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) && !is_mask(value) ? value * value : 0;
  return values.empty() ? 0 : std::sqrt(sum / static_cast<double>(values.size()));
}

double smallest_number(DType dtype) {
  const auto precision = numeric::precision_of(dtype);
  return precision ? std::ldexp(1.0, precision->least_exponent - precision->fraction_bits) : 1;
}

}  // namespace kautopsy::probe::audit
