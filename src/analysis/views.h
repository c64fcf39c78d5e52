// Records with their references followed and their addresses turned into lines, ready to be shown.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/call.h"
#include "model/description.h"
#include "model/incident.h"
#include "model/process.h"

namespace kautopsy::analysis {

struct Location {
  std::string file;
  uint32_t line = 0;
  std::string function;
  std::string binary;
  std::optional<uint64_t> offset;
};

struct CallSite {
  std::vector<Location> stack;
  std::optional<Location> own_line;  // the innermost that is the user's own, rather than a library's
  std::string source_text;           // of that line, if its file has not changed since
  std::optional<std::string> module;
};
using CallSiteRef = std::shared_ptr<const CallSite>;

struct AllocationView {
  Allocation allocation;
  std::optional<uint64_t> parent_number;
  CallSiteRef origin;
};

struct PointerView {
  Pointer pointer;
  std::shared_ptr<const AllocationView> memory;
};

struct ArgumentView {
  Parameter parameter;
  Argument argument;
  std::shared_ptr<const AllocationView> memory;
  std::vector<PointerView> pointers;  // in its bytes
};

struct TaskView {
  Task task;
  std::shared_ptr<const Process> process;
  std::string op;
  std::string api;
  std::string device;
  std::optional<uint64_t> stream;
  Id program = 0;
  Progress progress = Progress::unknown;
  CallSiteRef origin;
  std::vector<ArgumentView> arguments;
  std::vector<Tensor> tensors;                     // if it was inspected
  std::shared_ptr<const Description> description;  // if it came through the C API
  std::shared_ptr<const Call> call;                // if it is a framework's operator
  CallSiteRef forward;                             // of a backward one, where that is known
  CallSiteRef replayed;                            // of a node in a graph
  std::string symbol;

  // Its runtime speaks of streams, grids and blocks, and its launches have no captures.
  bool is_cuda() const { return api == "cuda"; }
};

struct ProgramView {
  Program program;
  uint32_t process = 0;
  std::vector<std::string> sources;  // one for each unit; empty where it is no text
  std::string log;
};

}  // namespace kautopsy::analysis
