#include "cli/opencl_loader.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "base/environment.h"
#include "base/sizes.h"

namespace kautopsy::cli {
namespace {

// A loader has no call that tells, but it cannot load layers without the name of their variable.
bool lacks_layers(const store::Path& loader) {
  try {
    return store::read_file(loader, 64 * mebibyte).find("OPENCL_LAYERS") == std::string::npos;
  } catch (const std::exception&) {
    return false;
  }
}

std::set<store::Path> loaders_in(pid_t process) {
  std::set<store::Path> loaders;
  std::ifstream mappings(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(mappings, line);) {
    const size_t name = line.rfind("/libOpenCL");
    if (name != std::string::npos && name == line.rfind('/')) loaders.insert(line.substr(line.find('/')));
  }
  return loaders;
}

}  // namespace

std::optional<store::Path> default_loader_without_layers() {
  // It loads no driver before its first call.
  void* library = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
  const link_map* loaded = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return std::nullopt;
  const store::Path path = std::filesystem::absolute(loaded->l_name);
  return lacks_layers(path) ? std::optional(path) : std::nullopt;
}

void put_layers_in_front(const store::Path& folder, Environment& variables) {
  const std::optional<store::Path> loader = default_loader_without_layers();
  if (!loader) return;
  std::string& path = variables["LD_LIBRARY_PATH"];
  if (path.empty()) path = environment_variable("LD_LIBRARY_PATH").value_or("");
  path = fmt::format("{}:{}{}{}", folder.string(), loader->string(), path.empty() ? "" : ":", path);
}

void LoaderWatch::observe(const Child& program) {
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return;
  next_look_ = now + (now - start_) / 8;
  for (const pid_t process : program.family()) {
    std::set<store::Path> loaders = loaders_in(process);
    // Beside one with layers, it may be the one behind ours.
    if (!std::ranges::includes(seen_, loaders) && std::ranges::all_of(loaders, lacks_layers))
      seen_.merge(loaders);
  }
}

std::vector<std::string> LoaderWatch::obstacles() const {
  std::vector<std::string> sentences;
  sentences.reserve(seen_.size());
  for (const store::Path& loader : seen_) {
    sentences.push_back(
        fmt::format("the program chose the OpenCL loader {}, which loads no layers, so its OpenCL calls were "
                    "not seen. Put "
                    "that loader's folder into LD_LIBRARY_PATH for the kautopsy command, and keep the "
                    "program from putting "
                    "it first: RPATH does, and RUNPATH does not",
                    loader.string()));
  }
  return sentences;
}

}  // namespace kautopsy::cli
