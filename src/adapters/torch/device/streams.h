// The streams that this process's operators have used. They live for ever.
#pragma once

#include <vector>

#include "torch/device/device_stream.h"

namespace kautopsy::pytorch {

// The calling thread's. Null in a forked child, which cannot use its parent's devices.
DeviceStream* current_stream(abi::Device device);
std::vector<DeviceStream*> all_streams();

// Starts them on the current streams of their devices, and empties the list. `uncaptured` is a stream that is
// known to record no graph, or null.
void start_scans(std::vector<Scan>& scans, probe::Depth depth, const DeviceStream* uncaptured);

}  // namespace kautopsy::pytorch
