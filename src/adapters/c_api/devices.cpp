#include "c_api/devices.h"

#include <fmt/core.h>

#include <map>
#include <shared_mutex>

#include "c_api/arguments.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_known_streams = 4096;

class CRuntime : public Runtime {
 public:
  std::string_view api() const override { return "c"; }
  std::string error_name(int32_t code) const override { return fmt::format("error {}", code); }
  CodeIdentity identify(std::string_view module_path, std::string_view /*symbol*/) const override {
    const bool is_ours = module_path.substr(module_path.rfind('/') + 1).starts_with("libkautopsy.so");
    return {is_ours ? CodeRole::entry : CodeRole::other};
  }
};

struct DeviceReader {
  std::shared_mutex in_use;  // shared by the reads
  kautopsy_read_function read = nullptr;
  void* user = nullptr;
};

struct KnownDevice {
  Ref<Device> definition;
  std::map<uint64_t, StreamRef> streams;
  DeviceReader reader;
};

// Entries are never removed.
struct KnownDevices {
  std::mutex mutex;
  std::map<uint32_t, KnownDevice> by_number;
};

thread_local bool is_reading_device;

DeviceReader& reader_of(uint32_t device) {
  auto& devices = PerProcess<KnownDevices>::get();
  const std::lock_guard lock(devices.mutex);
  return devices.by_number[device].reader;
}

Ref<Device> defined_device(uint32_t number, std::string name) {
  if (name.empty()) name = fmt::format("device {}", number);
  return define(Device{.api = std::string(c_runtime().api()), .name = std::move(name)});
}

}  // namespace

const Runtime& c_runtime() {
  static const auto* const instance = new CRuntime;
  return *instance;
}

void describe_device(const kautopsy_device* given) {
  const auto own = own_copy(given, offsetof(kautopsy_device, read), "kautopsy_device");
  if (is_reading_device)
    throw Refusal(KAUTOPSY_ERROR_OUT_OF_ORDER, "a device cannot be described from inside a read callback");
  Ref<Device> definition = defined_device(own.device, text_from(own.name, "the device's name"));
  {
    DeviceReader& reader = reader_of(own.device);
    const std::lock_guard lock(reader.in_use);
    reader.read = own.read;
    reader.user = own.user;
  }
  auto& devices = PerProcess<KnownDevices>::get();
  const std::lock_guard lock(devices.mutex);
  KnownDevice& device = devices.by_number[own.device];
  device.definition = std::move(definition);
  device.streams.clear();
}

StreamRef stream_of(const TaskKey& key) {
  auto& devices = PerProcess<KnownDevices>::get();
  const std::lock_guard lock(devices.mutex);
  KnownDevice& device = devices.by_number[key.device];
  if (const auto known = device.streams.find(key.stream); known != device.streams.end()) return known->second;
  if (!device.definition) device.definition = defined_device(key.device, "");
  if (device.streams.size() == max_known_streams) device.streams.clear();
  auto stream = std::make_shared<LiveStream>();
  stream->id = next_id();
  stream->number = key.stream;
  stream->device = stream->refer_to(device.definition);
  stream->on_device = device.definition;
  stream->runtime = &c_runtime();
  return device.streams[key.stream] = std::move(stream);
}

std::string read_device(uint32_t device, uint64_t address, std::span<char> destination) {
  // A read that faults may be reported from inside the callback, which must not recur for ever.
  if (is_reading_device) return "it was asked for from inside the read callback";
  DeviceReader& reader = reader_of(device);
  const std::shared_lock lock(reader.in_use);
  if (reader.read == nullptr)
    return fmt::format("the runtime gave no callback for reading device {}", device);
  std::string problem;
  is_reading_device = true;
  try {
    const int32_t code = reader.read(reader.user, device, address, destination.data(), destination.size());
    if (code != 0)
      problem =
          fmt::format("the read of {} bytes at {:#x} failed with code {}", destination.size(), address, code);
  } catch (const std::exception& error) {
    problem = fmt::format("the read callback threw: {}", error.what());
  } catch (...) {
    is_reading_device = false;
    throw;
  }
  is_reading_device = false;
  return problem;
}

Block reread(uint32_t device, const Block& block) {
  Block now{block.size, block.address, block.is_on_host, std::string(block.size, '\0'), {}};
  if (block.size == 0) return now;
  if (block.address == 0) {
    now.problem = "the runtime did not say where it is";
  } else if (!block.is_on_host) {
    now.problem = read_device(device, block.address, now.bytes);
  } else if (copy_memory(block.address, now.bytes.data(), block.size) != block.size) {
    now.problem = fmt::format("the host memory at {:#x} cannot be read", block.address);
  }
  if (!now.problem.empty()) now.bytes.clear();
  return now;
}

}  // namespace kautopsy::probe::api
