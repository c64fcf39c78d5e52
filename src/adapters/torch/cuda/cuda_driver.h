// Serves NVIDIA's GPUs through their driver: a mark is no kernel, and a scan is one.
#pragma once

#include "torch/device/driver.h"

namespace kautopsy::pytorch::cuda {

// For the calling thread's current stream on the device. Null if it cannot be served so.
std::unique_ptr<Driver> open_driver(abi::Stream stream);

}  // namespace kautopsy::pytorch::cuda
