// The names by which users know findings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/incident.h"

namespace kautopsy {

enum class Severity : uint8_t { error, warning, note };

std::string_view kind_of(Cause cause);
Severity severity_of(Cause cause);
// Whether kautopsy ends the program over it.
bool is_hang(Cause cause);

// Empty unless a check finds it.
std::string_view violation_kind(Cause cause);

// Empty unless --audit finds it.
std::string_view audit_kind(Cause cause);

// About an allocation as a whole.
inline bool is_waste(Cause cause) { return cause == Cause::leak || cause == Cause::unused_memory; }

inline bool is_warning_violation(Cause cause) {
  return is_waste(cause) || cause == Cause::equal_writes || cause == Cause::handover ||
         cause == Cause::inherited_nonfinite || cause == Cause::undefined_arithmetic ||
         cause == Cause::undefined_readback || cause == Cause::outside_view || cause == Cause::masked_lane ||
         cause == Cause::skipped_barrier || cause == Cause::volatile_race;
}

// All but those that end the program.
std::vector<std::string> suppressible_kinds();

}  // namespace kautopsy
