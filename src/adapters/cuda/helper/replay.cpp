// Runs a captured launch alone. `kautopsy replay` starts it, and so can compute-sanitizer.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstring>
#include <iostream>
#include <map>

#include "base/error.h"
#include "base/printable.h"
#include "cuda/driver.h"
#include "store/capture_file.h"

namespace kautopsy::cuda {

// Whichever the library path has first, which under `kautopsy replay` is the forwarder.
void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

namespace {

constexpr uint64_t largest_image = uint64_t{1} << 32;

struct Calls {
  KAUTOPSY_DRIVER_CALL(cuCtxSetCurrent);
  KAUTOPSY_DRIVER_CALL(cuCtxSynchronize);
  KAUTOPSY_DRIVER_CALL(cuDeviceGetCount);
  KAUTOPSY_DRIVER_CALL(cuDeviceGetName);
  KAUTOPSY_DRIVER_CALL(cuDevicePrimaryCtxRetain);
  KAUTOPSY_DRIVER_CALL(cuFuncGetParamInfo);
  KAUTOPSY_DRIVER_CALL(cuFuncSetAttribute);
  KAUTOPSY_DRIVER_CALL(cuGetErrorName);
  KAUTOPSY_DRIVER_CALL(cuInit);
  KAUTOPSY_DRIVER_CALL(cuLaunchKernelEx);
  KAUTOPSY_DRIVER_CALL(cuMemAlloc);
  KAUTOPSY_DRIVER_CALL(cuMemcpyHtoDAsync);
  KAUTOPSY_DRIVER_CALL(cuModuleGetFunction);
  KAUTOPSY_DRIVER_CALL(cuModuleLoadData);
};

class Replay {
 public:
  Replay(const store::Path& folder, std::string_view device) : capture_(folder) {
    require(calls_.cuInit(0), "start");
    CUcontext context = nullptr;
    require(calls_.cuDevicePrimaryCtxRetain(&context, choose_device(device)), "open the device");
    require(calls_.cuCtxSetCurrent(context), "open the device");
  }

  void run() {
    const Task& task = capture_.task();
    if (task.global_size.size() != 3 || task.local_size.size() != 3 || capture_.program().units.size() != 1 ||
        std::ranges::count(task.local_size, 0) > 0)
      throw InputError("the capture is damaged: it does not describe a launch of CUDA");
    CUfunction function = load_kernel();
    upload_memory();
    std::vector<std::string> arguments = argument_bytes(function);
    std::vector<void*> parameters(arguments.size());
    std::ranges::transform(arguments, parameters.begin(), [](std::string& bytes) { return bytes.data(); });
    std::vector<CUlaunchAttribute> attributes = launch_attributes();
    const auto block = [&](size_t axis) { return static_cast<unsigned>(task.local_size[axis]); };
    const auto grid = [&](size_t axis) {
      return static_cast<unsigned>(task.global_size[axis] / task.local_size[axis]);
    };
    const CUlaunchConfig config{grid(0),
                                grid(1),
                                grid(2),
                                block(0),
                                block(1),
                                block(2),
                                static_cast<unsigned>(task.scratch_size),
                                nullptr,
                                attributes.data(),
                                static_cast<unsigned>(attributes.size())};
    require(calls_.cuLaunchKernelEx(&config, function, parameters.data(), nullptr),
            "take the captured launch");
    // A failure here is a finding, which the recording or the sanitizer has.
    calls_.cuCtxSynchronize();
  }

 private:
  void require(CUresult result, std::string_view action) const {
    if (result == CUDA_SUCCESS) return;
    const char* name = "no driver, or an unknown error";
    if (const char* known = nullptr; calls_.cuGetErrorName(result, &known) == CUDA_SUCCESS) name = known;
    throw InputError(
        fmt::format("CUDA's driver would not {}: {} ({})", action, name, static_cast<int>(result)));
  }

  // By its ordinal or a part of its name. Without either, the first that is like the captured one.
  CUdevice choose_device(std::string_view wanted) const {
    int count = 0;
    require(calls_.cuDeviceGetCount(&count), "list its devices");
    for (CUdevice device = 0; device < count; ++device) {
      std::array<char, 256> text{};
      require(calls_.cuDeviceGetName(text.data(), text.size() - 1, device), "list its devices");
      const std::string_view name = text.data();
      const bool is_ordinal = wanted.find_first_not_of("0123456789") == std::string_view::npos;
      const bool is_wanted =
          is_ordinal ? wanted == std::to_string(device) : name.find(wanted) != std::string_view::npos;
      if (wanted.empty() ? capture_.device().name.starts_with(name) : is_wanted) return device;
    }
    if (!wanted.empty()) throw InputError(fmt::format("no device of CUDA matches \"{}\"", wanted));
    return 0;
  }

  CUfunction load_kernel() {
    image_ = capture_.blobs().read(capture_.program().units.front().blob, largest_image);
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    require(calls_.cuModuleLoadData(&module, image_.c_str()), "load the captured code");
    require(calls_.cuModuleGetFunction(&function, module, capture_.kernel().symbol.c_str()),
            "find the captured kernel");
    // These only lift limits. If the launch needed one that is refused, it says so itself.
    calls_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              static_cast<int>(capture_.task().scratch_size));
    calls_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return function;
  }

  // Each has an allocation of its exact size, so that a sanitizer sees an overrun which a pool would hide.
  void upload_memory() {
    for (const Storage& storage : capture_.capture().storages) {
      const uint64_t size = capture_.allocation(storage.allocation).size;
      CUdeviceptr& address = addresses_[storage.allocation];
      require(calls_.cuMemAlloc(&address, std::max<uint64_t>(size, 1)), "allocate a captured buffer");
      std::string bytes = storage.input_blob.empty() ? "" : capture_.blobs().read(storage.input_blob, size);
      bytes.resize(size);
      require(calls_.cuMemcpyHtoDAsync(address, bytes.data(), size, nullptr), "fill a captured buffer");
      require(calls_.cuCtxSynchronize(), "fill a captured buffer");
    }
  }

  static void put_address(std::string& bytes, size_t at, uint64_t address) {
    if (at + sizeof address > bytes.size())
      throw InputError("the capture is damaged: a pointer lies outside its argument");
    std::memcpy(&bytes[at], &address, sizeof address);
  }

  uint64_t address_in(Id allocation, uint64_t offset) const {
    return addresses_.at(capture_.storage_of(allocation).allocation) + offset;
  }

  std::vector<std::string> argument_bytes(CUfunction function) const {
    const Task& task = capture_.task();
    std::vector<std::string> arguments;
    size_t offset = 0;
    for (size_t size = 0;
         calls_.cuFuncGetParamInfo(function, arguments.size(), &offset, &size) == CUDA_SUCCESS;) {
      const size_t index = arguments.size();
      if (index == task.arguments.size()) throw InputError("the capture is damaged: it lacks an argument");
      const Argument& argument = task.arguments[index];
      std::string& bytes = arguments.emplace_back(argument.bytes);
      bytes.resize(size);
      if (argument.kind == ArgumentKind::memory)
        put_address(bytes, 0, address_in(argument.allocation, argument.offset));
      if (argument.kind == ArgumentKind::address) put_address(bytes, 0, argument.offset);
      for (const Pointer& pointer : task.pointers) {
        if (pointer.argument == index)
          put_address(bytes, pointer.at, address_in(pointer.allocation, pointer.offset));
      }
    }
    return arguments;
  }

  std::vector<CUlaunchAttribute> launch_attributes() const {
    std::vector<CUlaunchAttribute> attributes;
    for (const Specialization& kept : capture_.program().units.front().specializations) {
      for (const auto id : {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}) {
        if (kept.constant != id) continue;
        CUlaunchAttribute& attribute = attributes.emplace_back(CUlaunchAttribute{.id = id});
        kept.value.copy(&attribute.value.pad[0], sizeof attribute.value);
      }
    }
    return attributes;
  }

  store::CaptureFile capture_;
  Calls calls_;
  std::string image_;
  std::map<Id, CUdeviceptr> addresses_;
};

}  // namespace
}  // namespace kautopsy::cuda

int main(int count, char** words) {
  using namespace kautopsy;
  try {
    if (count < 2 || count > 3)
      throw InputError("this program takes a capture's folder, and optionally a device");
    cuda::Replay(words[1], count == 3 ? words[2] : "").run();
    return 0;
  } catch (const InputError& error) {
    std::cerr << "kautopsy: " << printable(error.what()) << "\n";
    return exit_status::bad_input;
  } catch (const std::exception& error) {
    std::cerr << "kautopsy: " << printable(error.what()) << "\n";
    return exit_status::internal_failure;
  }
}
