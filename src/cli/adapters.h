// How the command reaches each runtime's adapter. It links none of them.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "cli/settings.h"
#include "store/files.h"

namespace kautopsy::cli {

struct Adapter {
  std::string_view api;
  std::string_view title;
  const char* attach_variable;  // a list with colons, to which the library is added
  std::string_view library_name;
  std::string_view helper_name;
  std::string_view how_to_get_a_device;
  std::string_view how_to_attach;

  // Both throw if the installation lacks the file.
  store::Path library() const;
  store::Path helper() const;
};

std::span<const Adapter> adapters();

// Throws if the installation lacks it.
store::Path python_folder();

// It is an optional part.
std::optional<store::Path> instrumenter();

bool is_built_with_cuda();
// Throws InputError if it is not.
store::Path cuda_replayer();

// It has the runtime of programs that `kautopsy nvcc` builds. Throws InputError if that was not built.
store::Path simulator_folder();

// Throws InputError if these options need a part that is not installed.
void require_optional_parts(const Config& config);

// What makes a program record into `run`.
Environment recording_environment(const Settings& settings, const store::Path& run);

}  // namespace kautopsy::cli
