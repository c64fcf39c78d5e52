// Reads nvcc's command line.
#pragma once

#include <string>
#include <vector>

namespace kautopsy::cli {

using Words = std::vector<std::string>;

struct NvccCall {
  enum class Goal : uint8_t {
    program,
    objects,
    device_link,
    archive,
    preprocessed,
    dependencies,
    version,
    help
  };

  Goal goal = Goal::program;
  Words inputs;  // with the libraries, in their order
  std::string output;
  std::string language;  // of all inputs, if it is given
  std::string host_compiler;
  std::string standard;
  Words preprocessor;  // for both halves of a source file
  Words dependencies;
  Words host;
  Words linker;
  bool is_relocatable = false;
  bool has_debug_information = false;
  bool is_verbose = false;
  bool is_dry_run = false;
  bool fuses = true;  // a product and a sum
  bool runs = false;
  Words run_arguments;
};

// Throws an InputError that names a flag which is unknown, or which cannot be honoured.
NvccCall read_nvcc_flags(Words words);

}  // namespace kautopsy::cli
