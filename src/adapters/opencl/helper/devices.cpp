#include <dlfcn.h>
#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/printable.h"
#include "opencl/helper/helper.h"

namespace kautopsy::opencl {
namespace {

namespace fs = std::filesystem;

void report_broken_drivers() {
  const fs::path folder = environment_variable("OCL_ICD_VENDORS").value_or("/etc/OpenCL/vendors");
  std::error_code error;
  if (!fs::exists(folder, error) && folder.is_absolute()) {
    fmt::print("!{} does not exist: OCL_ICD_VENDORS must be unset or name a folder of .icd files\n",
               printable(folder.string()));
  }
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    std::string library;
    if (entry.path().extension() != ".icd" || !std::getline(std::ifstream(entry.path()), library)) continue;
    if (dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) continue;
    fmt::print(
        "!the driver in {} cannot be loaded ({}): reinstall it, or add its folder to LD_LIBRARY_PATH\n",
        printable(entry.path().string()), printable(dlerror()));
  }
}

}  // namespace

void require(cl_int status, std::string_view step) {
  if (status != CL_SUCCESS)
    throw InputError(fmt::format("this device cannot {}: {}", step, error_name(status)));
}

std::vector<DeviceEntry> all_devices() {
  constexpr cl_uint most = 64;
  std::vector<cl_platform_id> platforms(most);
  cl_uint count = 0;
  clGetPlatformIDs(most, platforms.data(), &count);
  platforms.resize(std::min(count, most));
  std::vector<DeviceEntry> entries;
  for (cl_platform_id platform : platforms) {
    std::vector<cl_device_id> devices(most);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, most, devices.data(), &count) != CL_SUCCESS) continue;
    devices.resize(std::min(count, most));
    for (cl_device_id device : devices) {
      entries.push_back(
          {device, info_text(clGetDeviceInfo, device, CL_DEVICE_NAME),
           info_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
           info_text(clGetDeviceInfo, device, CL_DRIVER_VERSION),
           (info<cl_device_type>(clGetDeviceInfo, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0});
    }
  }
  return entries;
}

void list_devices() {
  size_t number = 0;
  for (const DeviceEntry& device : all_devices()) {
    fmt::print("{}\t{}\t{}\t{}\t{}\n", number++, printable(device.name), printable(device.platform),
               printable(device.driver), device.is_cpu ? "host" : "device");
  }
  report_broken_drivers();
}

DeviceEntry choose_device(std::string_view wish, const Device& recorded) {
  const std::vector<DeviceEntry> devices = all_devices();
  if (devices.empty()) throw InputError("there is no OpenCL device; `kautopsy doctor` says how to get one");
  if (wish.empty()) {
    return *std::ranges::max_element(devices, {}, [&](const DeviceEntry& device) {
      return std::tuple(device.name == recorded.name, device.platform == recorded.platform,
                        device.is_cpu == recorded.runs_on_host);
    });
  }
  const bool is_number = wish.size() < 3 && wish.find_first_not_of("0123456789") == std::string_view::npos;
  std::string choices;
  for (size_t number = 0; number < devices.size(); ++number) {
    const std::string title = fmt::format("{} ({})", devices[number].name, devices[number].platform);
    if (is_number ? wish == std::to_string(number)
                  : strcasestr(title.c_str(), std::string(wish).c_str()) != nullptr)
      return devices[number];
    choices += fmt::format("\n{}: {}", number, title);
  }
  throw InputError(fmt::format("no device matches \"{}\"; these exist:{}", wish, choices));
}

Session::Session(DeviceEntry chosen) : device(std::move(chosen)) {
  cl_int status = CL_SUCCESS;
  context = clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &status);
  require(status, "create a context");
  queue = clCreateCommandQueue(context, device.id, 0, &status);
  require(status, "create a queue");
}

}  // namespace kautopsy::opencl
