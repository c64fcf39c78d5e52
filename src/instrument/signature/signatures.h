#pragma once

#include "store/signature_schema.h"

namespace kautopsy::instrument {

// Compiles the program, and describes each of its kernels.
store::SignatureReply find_signatures(const store::SignatureRequest& request);

}  // namespace kautopsy::instrument
