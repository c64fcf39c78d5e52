#include "model/kinds.h"

#include <algorithm>
#include <array>

namespace kautopsy {
namespace {

using NamedCause = std::pair<Cause, std::string_view>;

constexpr auto violation_kinds =
    std::to_array<NamedCause>({{Cause::out_of_bounds, "out-of-bounds"},
                               {Cause::outside_view, "out-of-bounds"},
                               {Cause::misaligned, "misaligned"},
                               {Cause::read_only_write, "read-only-write"},
                               {Cause::write_only_read, "write-only-read"},
                               {Cause::use_after_free, "use-after-free"},
                               {Cause::invalid_free, "invalid-free"},
                               {Cause::mapped_access, "mapped-access"},
                               {Cause::image_aliasing, "image-aliasing"},
                               {Cause::leak, "leak"},
                               {Cause::unused_memory, "unused-memory"},
                               {Cause::race, "race"},
                               {Cause::equal_writes, "race"},
                               {Cause::handover, "race"},
                               {Cause::volatile_race, "race"},
                               {Cause::uninitialized, "uninitialized"},
                               {Cause::masked_lane, "uninitialized"},
                               {Cause::undefined_readback, "uninitialized"},
                               {Cause::undefined_arithmetic, "undefined-arithmetic"},
                               {Cause::barrier_divergence, "barrier-divergence"},
                               {Cause::skipped_barrier, "barrier-divergence"},
                               {Cause::made_nonfinite, "nonfinite"},
                               {Cause::inherited_nonfinite, "nonfinite"}});

constexpr auto audit_kinds = std::to_array<NamedCause>({{Cause::inaccurate, "inaccurate"},
                                                        {Cause::precision_loss, "precision-loss"},
                                                        {Cause::recompute_mismatch, "recompute-mismatch"},
                                                        {Cause::spike, "spike"},
                                                        {Cause::replica_drift, "replica-drift"}});

}  // namespace

std::string_view audit_kind(Cause cause) {
  const auto* const found = std::ranges::find(audit_kinds, cause, &NamedCause::first);
  return found != audit_kinds.end() ? found->second : "";
}

std::string_view violation_kind(Cause cause) {
  const auto* const found = std::ranges::find(violation_kinds, cause, &NamedCause::first);
  return found != violation_kinds.end() ? found->second : "";
}

std::string_view kind_of(Cause cause) {
  if (!audit_kind(cause).empty()) return audit_kind(cause);
  switch (cause) {
    case Cause::kernel_signal:
    case Cause::host_signal:
    case Cause::unplaced_signal:
    case Cause::task_status:
    case Cause::later_call:
    case Cause::failed_assertion:
    case Cause::reported_fault: return "fault";
    case Cause::nonfinite_error:
    case Cause::nonfinite_warning:
    case Cause::nonfinite_note: return "nonfinite";
    case Cause::timeout:
    case Cause::stuck_collective:
    case Cause::endless_loop:
    case Cause::open_gate: return "hang";
    case Cause::mismatched_collective: return "collective-mismatch";
    case Cause::failed_operator: return "failed-operator";
    case Cause::failed_call: return "api-error";
    case Cause::failed_build: return "build-failure";
    case Cause::requested_capture: return "capture";
    default: return violation_kind(cause).empty() ? "unknown" : violation_kind(cause);
  }
}

bool is_hang(Cause cause) { return kind_of(cause) == "hang"; }

Severity severity_of(Cause cause) {
  if (cause == Cause::precision_loss || cause == Cause::spike) return Severity::warning;
  if (!audit_kind(cause).empty()) return Severity::error;
  if (cause == Cause::nonfinite_warning || is_warning_violation(cause)) return Severity::warning;
  if (!violation_kind(cause).empty() || cause == Cause::mismatched_collective ||
      cause == Cause::failed_operator)
    return Severity::error;
  return kind_of(cause) == "fault" || is_hang(cause) || cause == Cause::nonfinite_error ? Severity::error
                                                                                        : Severity::note;
}

std::vector<std::string> suppressible_kinds() {
  std::vector<std::string> kinds(violation_kinds.size());
  std::ranges::transform(violation_kinds, kinds.begin(), &NamedCause::second);
  kinds.erase(std::ranges::unique(kinds).begin(), kinds.end());
  for (const NamedCause& named : audit_kinds) kinds.emplace_back(named.second);
  kinds.insert(kinds.end(), {"api-error", "build-failure"});
  return kinds;
}

}  // namespace kautopsy
