// Cuts the tensors of matched launches down to what both runs have, so that the judge can compare them.
#pragma once

#include "compare/alignment.h"

namespace kautopsy::analysis::comparing {

// It puts the parts in the place of their tensors, and takes back the matches that cannot be compared.
void crop_to_overlap(const Tables& tables, std::span<const Pass> passes, Alignment& alignment,
                     std::vector<Unchecked>& unchecked, const std::function<void()>& on_tensor);

}  // namespace kautopsy::analysis::comparing
