#include "torch/device/streams.h"

#include <unistd.h>

#include <map>
#include <ranges>

#include "probe/threads.h"
#include "torch/cuda/cuda_driver.h"
#include "torch/device/portable_driver.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// It outlives a fork.
std::atomic<pid_t> owner_of_devices;

struct Streams {
  std::mutex opening;  // which calls the driver, so the monitor never takes it
  std::map<abi::Device, DeviceHealth> health;
  probe::Mutex mutex;
  std::map<abi::Stream, std::unique_ptr<DeviceStream>> all;

  DeviceStream* find(abi::Stream stream) {
    const std::lock_guard lock(mutex);
    const auto found = all.find(stream);
    return found != all.end() ? found->second.get() : nullptr;
  }
};

// Not on the monitor's thread, since a driver can hold its locks for as long as a kernel hangs.
void keep_polling(DeviceStream* stream) {
  probe::start_probe_thread("kautopsy-poll", [=] {
    for (; !stream->health().has_failed(); stream->poll())
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
}

}  // namespace

DeviceStream* current_stream(abi::Device device) {
  Streams& streams = probe::PerProcess<Streams>::get();
  const abi::Stream stream = services().current_stream(device);
  if (DeviceStream* known = streams.find(stream)) return known;
  pid_t owner = 0;
  if (device.type != 0 && !owner_of_devices.compare_exchange_strong(owner, getpid()) && owner != getpid())
    return nullptr;
  const std::lock_guard opening(streams.opening);
  if (DeviceStream* known = streams.find(stream)) return known;
  std::unique_ptr<Driver> driver = cuda::open_driver(stream);
  if (!driver) driver = std::make_unique<PortableDriver>(stream);
  const auto [health, is_new_device] = streams.health.try_emplace(device);
  auto made = std::make_unique<DeviceStream>(stream, std::move(driver), health->second);
  if (is_new_device && made->can_poll()) keep_polling(made.get());
  const std::lock_guard lock(streams.mutex);
  return (streams.all[stream] = std::move(made)).get();
}

std::vector<DeviceStream*> all_streams() {
  std::vector<DeviceStream*> found;
  if (Streams* streams = probe::PerProcess<Streams>::peek()) {
    const std::lock_guard lock(streams->mutex);
    for (const auto& stream : streams->all | std::views::values) found.push_back(stream.get());
  }
  return found;
}

void start_scans(std::vector<Scan>& scans, probe::Depth depth, const DeviceStream* uncaptured) {
  const auto device_of = [](const Scan& scan) { return scan.tensor->device; };
  // One device knows nothing of what another finds.
  if (std::ranges::adjacent_find(scans, std::ranges::not_equal_to(), device_of) != scans.end()) {
    for (Scan& scan : scans) scan.is_conditional = false;
    std::ranges::sort(scans, {}, device_of);
  }
  for (auto first = scans.begin(); first != scans.end();) {
    const abi::Device device = device_of(*first);
    const std::span group(first, std::ranges::upper_bound(first, scans.end(), device, {}, device_of));
    if (DeviceStream* stream = current_stream(device)) {
      stream->scan(group, depth, stream != uncaptured && stream->is_capturing());
    } else {
      for (const Scan& scan : group)
        scan.readout->contents = Contents{.problem = "its device is another process's"};
    }
    first += std::ssize(group);
  }
  scans.clear();
}

}  // namespace kautopsy::pytorch
