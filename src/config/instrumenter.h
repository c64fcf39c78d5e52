// Where the instrumenter is. It is an optional part, and its wheel may be installed elsewhere than the rest.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/environment.h"

namespace kautopsy {

// The wheel's launcher sets it.
constexpr const char* instrumenter_variable = "KAUTOPSY_INSTRUMENTER";

// Names a capture that a program of `kautopsy nvcc` is to replay, in the place of its own work.
constexpr const char* simulator_replay_variable = "KAUTOPSY_SIMULATOR_REPLAY";

constexpr std::string_view no_instrumenter =
    "the instrumenter is not installed: install the wheel kautopsy_check, which is the extra "
    "kautopsy[check]; "
    "or unpack the archive kautopsy-check; or build with Clang 22";

inline std::optional<std::filesystem::path> find_instrumenter(const std::filesystem::path& private_folder) {
  for (const std::filesystem::path& file :
       {private_folder / "kautopsy-instrument",
        std::filesystem::path(environment_variable(instrumenter_variable).value_or("")),
        // Build systems run the wheel's command without its launcher.
        (private_folder / "../../../../kautopsy_check/kautopsy-instrument").lexically_normal()}) {
    if (std::error_code ignored; std::filesystem::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

}  // namespace kautopsy
