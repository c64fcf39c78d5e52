// Finds the dumps and logged faults below a folder, and which rank and step each belongs to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "importers/formats/dump_files.h"
#include "model/logged_fault.h"

namespace kautopsy::importers {

// Beside dump.json.
constexpr std::string_view tensor_folder_name = "dump_tensor_data";

struct DumpFolder {
  Path path;
  std::optional<uint64_t> step;
  uint32_t device = 0;
  // Names in it; empty if it has none. msprobe's, then Ascend's.
  std::string entries;
  std::string stacks;
  std::string modules;
  std::string mapping;
  std::vector<std::string> tables;
  std::vector<std::string> operators;
};

struct DumpProcess {
  Path job;  // the folder above its steps and ranks
  std::string_view api;
  std::optional<uint32_t> rank;
  uint32_t pid = 0;
  std::vector<DumpFolder> folders;  // by step
  std::vector<LoggedFault> faults;  // `incident` counts them over all processes, the earliest first
};

struct Survey {
  Path source;
  Path root;  // the source, or the folder of a single file
  std::vector<DumpProcess> processes;
  uint64_t bytes = 0;  // to be read
  std::vector<std::pair<Path, std::string>> problems;
};

// As a source, it stands for the text on standard input.
constexpr std::string_view standard_input_name = "-";

// The source may be one file of a dump, or a log. Throws InputError if it cannot be read at all.
Survey survey_of(const Path& source);

}  // namespace kautopsy::importers
