// What a program that watches itself needs of the adapter.
#pragma once

#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

// Tells Python, once on each thread, that another error has become certain. Call it with no lock held.
void announce_certain_errors(const abi::Call& ended);

}  // namespace kautopsy::pytorch
