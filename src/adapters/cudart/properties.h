#pragma once

#include "cudart/api.h"

namespace kautopsy::cudart {

// The limits of compute capability 8.0, on a device of few multiprocessors.
const cudaDeviceProp& properties();

}  // namespace kautopsy::cudart
