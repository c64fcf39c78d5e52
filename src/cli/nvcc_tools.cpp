#include "cli/nvcc_tools.h"

#include <fmt/core.h>
#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "cli/adapters.h"
#include "cli/child.h"
#include "config/instrumenter.h"

namespace kautopsy::cli {
namespace {

namespace fs = std::filesystem;

constexpr int toolkit_release = 13;

std::vector<fs::path> on_path(std::string_view name) {
  std::vector<fs::path> found;
  std::istringstream folders(environment_variable("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (const fs::path file = fs::path(folder) / name; access(file.c_str(), X_OK) == 0)
      found.push_back(fs::absolute(file));
  }
  return found;
}

void add_matches(std::vector<fs::path>& paths, const fs::path& pattern) {
  glob_t matches{};
  if (glob(pattern.c_str(), 0, nullptr, &matches) == 0)
    paths.insert(paths.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
}

std::vector<fs::path> header_folders() {
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_PATH", "CUDA_HOME"}) {
    if (const auto root = environment_variable(variable))
      roots.insert(roots.end(), {*root, fs::path(*root) / "nvidia/cu13"});
  }
  for (const fs::path& nvcc : on_path("nvcc"))
    roots.push_back(fs::canonical(nvcc).parent_path().parent_path());
  for (const fs::path& python : on_path("python3"))
    add_matches(roots, python.parent_path().parent_path() / "lib/python3*/*-packages/nvidia/cu13");
  roots.emplace_back("/usr/local/cuda");
  std::vector<fs::path> folders;
  for (const fs::path& root : roots)
    folders.insert(folders.end(), {root / "include", root / "targets/x86_64-linux/include"});
  return folders;
}

int version_in(const fs::path& header) {
  constexpr std::string_view definition = "#define CUDA_VERSION ";
  std::ifstream text(header);
  int version = 0;
  for (std::string line; version == 0 && std::getline(text, line);) {
    if (line.starts_with(definition)) std::istringstream(line.substr(definition.size())) >> version;
  }
  return version;
}

}  // namespace

Toolkit find_toolkit() {
  std::string problem;
  for (const fs::path& folder : header_folders()) {
    const int version = version_in(folder / "cuda.h");
    if (version == 0) continue;
    const bool is_whole = fs::exists(folder / "crt/host_defines.h");
    if (version / 1000 == toolkit_release && is_whole) return {fs::canonical(folder), version};
    if (problem.empty())
      problem = is_whole ? fmt::format("; {} is of CUDA {}", folder.string(), version / 1000)
                         : fmt::format("; {} lacks crt/", folder.string());
  }
  throw InputError(fmt::format(
      "the headers of CUDA {0} were not found{1}. Set CUDA_PATH to a toolkit, or run `pip install "
      "'nvidia-cuda-runtime=={0}.*' 'nvidia-cuda-crt=={0}.*' 'nvidia-cuda-cccl=={0}.*'`",
      toolkit_release, problem));
}

CudaCompiler find_cuda_compiler() {
  const fs::path own_headers = simulator_folder() / "nvcc";
  const auto joiner = instrumenter();
  if (!joiner) throw InputError(fmt::format("CUDA C++ cannot be built, since {}", no_instrumenter));
  const std::string release = KAUTOPSY_LLVM_RELEASE;
  for (const std::string& name : {"clang++-" + release, "clang-" + release, std::string("clang++")}) {
    for (const fs::path& file : on_path(name)) {
      const fs::path real = fs::canonical(file);
      const fs::path headers = real.parent_path().parent_path() / "lib/clang" / release / "include";
      if (fs::exists(headers / "__clang_cuda_runtime_wrapper.h"))
        return {own_headers, *joiner, real, headers};
    }
  }
  throw InputError(fmt::format(
      "kautopsy nvcc needs Clang {0} on the PATH: install Debian's clang-{0}, or conda-forge's clangxx={0}",
      release));
}

int run_program(const std::vector<std::string>& command) {
  Child child(command, {});
  while (!child.has_ended()) {
    if (const auto received = child.wait(std::chrono::seconds(1)); received && !received->child_got_it_too)
      child.send(received->signal);
  }
  const int status = child.wait_status();
  return WIFEXITED(status) ? WEXITSTATUS(status) : exit_status::signal_base + WTERMSIG(status);
}

}  // namespace kautopsy::cli
