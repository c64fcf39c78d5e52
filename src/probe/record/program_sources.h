// What a program is built from, and the memory of that across runs for libraries that cache binaries.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/definition.h"

namespace kautopsy::probe {

struct ProgramSources {
  Program program;
  std::vector<store::BlobRef> blobs;

  // Returns the hash by which `program` can name the contents.
  std::string keep(std::string contents);
  std::string_view contents(std::string_view hash) const;
};

struct RecalledProgram {
  ProgramSources sources;
  std::vector<Kernel> kernels;
};

void remember_binary(std::string_view binary, const ProgramSources& sources, std::vector<Kernel> kernels);
std::optional<RecalledProgram> recall_binary(std::string_view binary);

// To be added to the driver's version. Libraries key their caches on that, so they build from source once
// more if we have not seen the source. Empty if nothing can be remembered.
std::string driver_version_suffix();

}  // namespace kautopsy::probe
