#include "cli/adapters.h"

#include <fmt/core.h>

#include <array>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "cli/opencl_loader.h"
#include "config/instrumenter.h"

namespace kautopsy::cli {
namespace {

constexpr std::array known_adapters{
    Adapter{"opencl", "OpenCL", "OPENCL_LAYERS", "libkautopsy-opencl.so", "kautopsy-opencl",
            "install your device's driver, or one for the CPU: `apt install pocl-opencl-icd`",
            "the libOpenCL.so.1 in use does not load layers. Use ocl-icd 2.3 or later (`apt install "
            "ocl-icd-libopencl1`), and "
            "put its folder before any other loader's in LD_LIBRARY_PATH"}};

store::Path private_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / KAUTOPSY_PRIVATE_DIR;
}

store::Path installed(std::string_view name) {
  store::Path file = private_folder() / name;
  if (!std::filesystem::exists(file))
    throw std::runtime_error(fmt::format("{} is missing: install kautopsy again", file.string()));
  return file;
}

// The user's entries stay. Ours goes last, which is nearest to the program.
std::string with_library(const Adapter& adapter) {
  const std::string library = adapter.library();
  if (library.find(':') != std::string::npos) {
    throw std::runtime_error(fmt::format("{} cannot hold {}: move kautopsy to a path with no colon",
                                         adapter.attach_variable, library));
  }
  std::string list;
  std::istringstream entries(environment_variable(adapter.attach_variable).value_or(""));
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty() && store::Path(entry).filename() != adapter.library_name) list += entry + ":";
  }
  return list + library;
}

// Our folder goes first in a search path, in the place of any other installation's. What is in it then finds
// the file that it has displaced: Python's `sitecustomize`, or CUDA's driver.
std::string with_folder_first(const char* variable, const std::string& name) {
  std::string list = installed(name);
  std::istringstream entries(environment_variable(variable).value_or(""));
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.ends_with(KAUTOPSY_PRIVATE_DIR "/" + name)) list += ":" + entry;
  }
  return list;
}

void require_cuda() {
  if (!is_built_with_cuda())
    throw InputError("CUDA is not available: this kautopsy was built without NVIDIA's cuda.h");
}

}  // namespace

store::Path python_folder() { return installed("python"); }

std::optional<store::Path> instrumenter() { return find_instrumenter(private_folder()); }

bool is_built_with_cuda() { return std::filesystem::exists(private_folder() / "cuda/libcuda.so.1"); }

store::Path cuda_replayer() {
  require_cuda();
  return installed("kautopsy-cuda-replay");
}

store::Path simulator_folder() {
  if (!std::filesystem::exists(private_folder() / "libkautopsy-cudart.so"))
    throw InputError(
        "nvcc is not available: this kautopsy was built without Clang, or without the headers of CUDA 13");
  return private_folder();
}

store::Path Adapter::library() const { return installed(library_name); }

store::Path Adapter::helper() const { return installed(helper_name); }

std::span<const Adapter> adapters() { return known_adapters; }

void require_optional_parts(const Config& config) {
  if (config.cuda) require_cuda();
  if (config.watch.tools != 0 && !config.simulate && !instrumenter())
    throw InputError(fmt::format("kernels cannot be checked, since {}", no_instrumenter));
}

Environment recording_environment(const Settings& settings, const store::Path& run) {
  Environment variables = settings.as_variables();
  variables[output_variable] = run;
  // For programs that use the C API, whichever installation they are linked to.
  variables["KAUTOPSY_PROBE"] = installed("libkautopsy-probe.so");
  if (const auto file = instrumenter(); file && file->parent_path() != private_folder())
    variables[instrumenter_variable] = *file;
  variables["PYTHONPATH"] = with_folder_first("PYTHONPATH", "python");
  if (settings.effective().cuda) variables["LD_LIBRARY_PATH"] = with_folder_first("LD_LIBRARY_PATH", "cuda");
  put_layers_in_front(installed("opencl-loader"), variables);
  for (const Adapter& adapter : adapters()) variables[adapter.attach_variable] = with_library(adapter);
  return variables;
}

}  // namespace kautopsy::cli
