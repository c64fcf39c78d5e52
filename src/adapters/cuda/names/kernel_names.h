#pragma once

#include <string>

#include "model/definitions.h"

namespace kautopsy::cuda {

// With the name and the parameters' types that a mangled symbol tells.
Kernel kernel_named(const std::string& symbol, size_t parameter_count);

}  // namespace kautopsy::cuda
