// The instrumenter is a process of its own, since drivers bring their own LLVM.
// Both functions throw std::system_error if it cannot be run.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace kautopsy::probe {

struct InstrumenterFile {
  InstrumenterFile();

  std::string path;
  std::string hash;
};

const InstrumenterFile& instrumenter_file();

// `job` is its argument, if it takes one. Returns all that it wrote, or nothing if the time ran out.
std::optional<std::string> run_instrumenter(std::string_view job, std::string_view request,
                                            std::chrono::milliseconds limit);

}  // namespace kautopsy::probe
