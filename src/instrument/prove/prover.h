#pragma once

#include "instrument/checks/sites.h"
#include "twin/proof.h"

namespace kautopsy::instrument {

// The claims that would make each site safe. Nothing is claimed of what the `pooled` parameters point to.
// It works on a copy, which it may optimise.
Proof proof_for(const llvm::Function& kernel, std::span<const Site> sites, std::span<const uint32_t> pooled);

// Keeps the claims of these sites, and numbers them in this order.
Proof restricted(const Proof& proof, std::span<const uint32_t> sites);

}  // namespace kautopsy::instrument
