#pragma once

#include <span>

#include "model/dtype.h"

namespace kautopsy::numeric {

// Fills `numbers` from as many packed ones, at any address. The type is known, and not complex.
void widen(DType dtype, const char* data, std::span<double> numbers);

}  // namespace kautopsy::numeric
