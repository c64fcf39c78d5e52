// The front end for Triton.
#pragma once

#include <string_view>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator {

// `text` is a module of TTIR in MLIR's generic form, from before Triton's passes. After it stands each line
// of the user's that it names, as `#source = "FILE":LINE "TEXT"`. Other lines, which are those of Triton's
// library, are shown as their callers. `#assertions = off` says that a failed one must not stop the launch.
//
// The parameters are those of the public function. A tensor descriptor takes several: its pointer, its shape
// and its strides in 64 bits, and whether it pads with NaNs. Throws Unsupported.
Kernel kernel_from_triton(std::string_view text);

}  // namespace kautopsy::simulator
