// Kernels' code. It stays in memory, and reaches the disk only at a fault.
#pragma once

#include <string_view>

#include "model/operator.h"

namespace kautopsy::probe::api {

Id add_binary(std::string_view code);

// These two refuse one that is unknown.
void remove_binary(Id binary);
void require_binary(Id binary);

// Sets the fault's `binary` or `binary_problem`.
void save_binary(Id binary, ReportedFault& fault);

}  // namespace kautopsy::probe::api
