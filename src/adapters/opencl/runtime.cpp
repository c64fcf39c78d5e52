#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "opencl/layer.h"
#include "opencl/memory.h"
#include "opencl/queues.h"
#include "opencl/signatures.h"
#include "opencl/terms.h"
#include "opencl/twin_programs.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

struct DriverLibraries {
  std::mutex mutex;
  std::set<std::string, std::less<>> names;
};

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_driver(std::string_view name) {
  // Parts of drivers that the loader does not load itself. ROCm aborts from the last, over a kernel's fault.
  if (name.starts_with("libpocl") || name.starts_with("__ocl_svml") ||
      name.starts_with("libhsa-runtime64.so"))
    return true;
  auto& drivers = probe::PerProcess<DriverLibraries>::get();
  const std::lock_guard lock(drivers.mutex);
  return drivers.names.contains(name);
}

// PoCL compiles each kernel into a library of its own, with the entry _pocl_kernel_NAME_workgroup.
// A worker copies the arguments to its stack before it calls that.
std::optional<std::string> pocl_kernel_in(std::string_view path, std::string_view symbol) {
  constexpr std::string_view prefix = "_pocl_kernel_";
  if (symbol.starts_with(prefix)) {
    symbol.remove_prefix(prefix.size());
    if (symbol.starts_with(twin_name_prefix)) symbol.remove_prefix(twin_name_prefix.size());
    return std::string(symbol.substr(0, symbol.rfind("_workgroup")));
  }
  // A function that was not inlined has no such symbol, but its library is .../NAME/SIZES/NAME.so.
  const std::filesystem::path file(path);
  const std::string variant = file.parent_path().filename();
  const bool names_sizes = std::ranges::count(variant, '-') >= 2 && variant.find_first_of("0123456789") == 0;
  if (names_sizes && file.extension() == ".so" && file.stem() == file.parent_path().parent_path().filename())
    return "";
  return std::nullopt;
}

class OpenCl : public probe::Runtime {
 public:
  std::string_view api() const override { return api_name; }

  std::string error_name(int32_t code) const override { return opencl::error_name(code); }

  probe::CodeIdentity identify(std::string_view module_path, std::string_view symbol) const override {
    if (auto kernel = pocl_kernel_in(module_path, symbol))
      return {probe::CodeRole::kernel, std::move(*kernel), true};
    const std::string_view name = file_name(module_path);
    if (name.starts_with("libkautopsy-opencl.so") || name.starts_with("libOpenCL"))
      return {probe::CodeRole::entry};
    return {is_driver(name) ? probe::CodeRole::driver : probe::CodeRole::other};
  }

  std::shared_ptr<probe::Memory> memory_with_handle(void* handle) const override {
    return find_memory(static_cast<cl_mem>(handle));
  }

  std::shared_ptr<probe::Memory> shared_memory_at(uint64_t address) const override {
    return find_shared_memory(probe::pointer_to<const void>(address));
  }

  std::optional<Signature> signature_of(const probe::Ref<Kernel>& kernel, const Device& device,
                                        std::string& problem) const override {
    KnownSignature known = opencl::signature_of(kernel, handle_of(device));
    problem = std::move(known.problem);
    return std::move(known.signature);
  }
};

}  // namespace

const probe::Runtime& runtime() {
  static const auto* const instance = new OpenCl;
  return *instance;
}

std::string driver_library_of(cl_platform_id platform) {
  // cl_khr_icd: every handle starts with a pointer to its driver's dispatch table.
  const auto* table = *reinterpret_cast<const cl_icd_dispatch* const*>(platform);
  Dl_info library{};
  return dladdr(reinterpret_cast<void*>(table->clFinish), &library) != 0 ? library.dli_fname : "";
}

void note_driver_of(cl_platform_id platform) {
  const std::string library = driver_library_of(platform);
  if (library.empty()) return;
  auto& drivers = probe::PerProcess<DriverLibraries>::get();
  const std::lock_guard lock(drivers.mutex);
  drivers.names.emplace(file_name(library));
}

}  // namespace kautopsy::opencl
