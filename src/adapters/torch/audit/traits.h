// What --audit must know of one of torch's operators, as its name tells.
#pragma once

#include "probe/audit.h"

namespace kautopsy::pytorch {

struct AuditTraits {
  bool is_elementwise = false;
  bool is_cast = false;
  bool is_range = false;
  bool is_addition = false;
  bool is_division = false;
  bool has_coordinates = false;
  bool has_private_state = false;  // such as a workspace that only its own forward kernel can make
  probe::audit::Uniqueness uniqueness = probe::audit::Uniqueness::all;
};

// `base` has no namespace, and no underscore at its end. It is empty for a custom operator.
AuditTraits audit_traits_of(std::string_view base, bool is_pointwise);

}  // namespace kautopsy::pytorch
