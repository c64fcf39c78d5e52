#include "cuda/driver.h"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "base/environment.h"

namespace kautopsy::cuda {
namespace {

constexpr std::string_view library_name = "/libcuda.so.1";

void* driver_library;

// In the dynamic linker's order. Asking it for the name would only find us.
std::vector<std::string> driver_candidates() {
  std::vector<std::string> paths;
  std::istringstream folders(environment_variable("LD_LIBRARY_PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');)
    paths.push_back((folder.empty() ? "." : folder).append(library_name));
  // Every format of the cache has its paths as plain strings.
  std::ifstream cache("/etc/ld.so.cache", std::ios::binary);
  for (std::string text; std::getline(cache, text, '\0');) {
    if (text.starts_with('/') && text.ends_with(library_name)) paths.push_back(text);
  }
  for (const char* folder : {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"})
    paths.push_back(std::string(folder).append(library_name));
  return paths;
}

}  // namespace

bool load_driver() {
  for (const std::string& path : driver_candidates()) {
    std::error_code error;
    const std::string file = std::filesystem::canonical(path, error);
    if (error || file.ends_with(KAUTOPSY_PRIVATE_DIR "/cuda/libcuda.so.1")) continue;
    driver_library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (driver_library != nullptr) return true;
  }
  return false;
}

void* driver_symbol(const char* name) { return dlsym(driver_library, name); }

}  // namespace kautopsy::cuda
