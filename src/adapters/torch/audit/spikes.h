// Hands the magnitudes that inspection has read to the audit's check for spikes.
#pragma once

#include "torch/operation.h"

namespace kautopsy::pytorch {

// Only then are its magnitudes needed.
bool may_spike(const abi::Call& call, Phase phase);
// Of the numbers that it computes with.
double largest_scalar(const abi::Call& call);

// The result of Side::after that is largest. 0 if one is not finite, which is for --nonfinite to judge.
double largest_result(std::span<const Side> sides);

void judge_spike(const Operation& operation);

}  // namespace kautopsy::pytorch
