#include "torch/cuda/scan_kernels.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>

#include "embedded/scan_source.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/cuda/scan_terms.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch::cuda {
namespace {

// Of CUdevice_attribute.
constexpr int processor_count = 16;
constexpr int capability_major = 75;
constexpr int capability_minor = 76;

struct Nvrtc {
  Status (*create)(Handle*, const char*, const char*, int, const char* const*, const char* const*);
  Status (*compile)(Handle, int, const char* const*);
  Status (*binary_size)(Handle, size_t*);
  Status (*binary)(Handle, char*);
  Status (*destroy)(Handle*);
  const char* (*error_string)(Status);
};

// Torch's own copy is the one that knows the device. Its wheels load that only when it is needed.
void* open_nvrtc() {
  for (const char* name : {"libcaffe2_nvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"}) {
    if (void* library = dlopen(name, RTLD_NOLOAD | RTLD_LAZY)) return library;
  }
  return dlopen((installation().folder + "lib/libcaffe2_nvrtc.so").c_str(), RTLD_LAZY);
}

std::string compile_for(int architecture) {
  Nvrtc nvrtc{};
  Binder bind(open_nvrtc());
  bind(nvrtc.create, "nvrtcCreateProgram")(nvrtc.compile, "nvrtcCompileProgram");
  bind(nvrtc.binary_size, "nvrtcGetCUBINSize")(nvrtc.binary, "nvrtcGetCUBIN");
  bind(nvrtc.destroy, "nvrtcDestroyProgram")(nvrtc.error_string, "nvrtcGetErrorString");
  if (!bind.is_whole()) throw std::runtime_error("torch's NVRTC cannot be loaded");
  const std::string target = fmt::format("-arch=sm_{}", architecture);
  const std::array options{"-std=c++17", "-w", target.c_str()};
  Handle program = nullptr;
  size_t size = 0;
  Status status = nvrtc.create(&program, embedded::scan_source, "scan.cu", 0, nullptr, nullptr);
  if (status == success) status = nvrtc.compile(program, options.size(), options.data());
  if (status == success) status = nvrtc.binary_size(program, &size);
  std::string binary(size, '\0');
  if (status == success) status = nvrtc.binary(program, binary.data());
  nvrtc.destroy(&program);
  if (status != success)
    throw std::runtime_error(
        fmt::format("NVRTC gave {} for sm_{}", nvrtc.error_string(status), architecture));
  return binary;
}

struct Loaded {
  std::mutex mutex;
  std::map<int, std::string> binaries;                // by architecture
  std::map<int, std::optional<ScanKernels>> kernels;  // by device
};

ScanKernels load(int device, Loaded& loaded) {
  const auto require = [](Status status) {
    if (status != success) throw std::runtime_error(text_of(status));
  };
  const auto attribute = [&](int which) {
    int value = 0;
    require(api()->device_attribute(&value, which, device));
    return value;
  };
  const int architecture = (10 * attribute(capability_major)) + attribute(capability_minor);
  std::string& binary = loaded.binaries[architecture];
  if (binary.empty()) binary = compile_for(architecture);
  ScanKernels kernels{.max_blocks = attribute(processor_count) * scan::blocks_in_processor};
  Handle module = nullptr;
  require(api()->load_module(&module, binary.data()));
  require(api()->get_function(&kernels.few, module, "kautopsy_scan_few"));
  require(api()->get_function(&kernels.many, module, "kautopsy_scan_many"));
  return kernels;
}

}  // namespace

const ScanKernels* scan_kernels(int device) {
  Loaded& loaded = probe::PerProcess<Loaded>::get();
  const std::lock_guard lock(loaded.mutex);
  const auto [entry, is_new] = loaded.kernels.try_emplace(device);
  std::optional<ScanKernels>& kernels = entry->second;
  try {
    if (is_new) kernels = load(device, loaded);
  } catch (const std::runtime_error& error) {
    probe::say(fmt::format("tensors are scanned by torch's operators, which is slower: {}", error.what()));
  }
  return kernels ? &*kernels : nullptr;
}

}  // namespace kautopsy::pytorch::cuda
