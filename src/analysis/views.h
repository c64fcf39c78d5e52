// Records with their references followed and their addresses turned into lines, ready to be shown.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/imported.h"
#include "model/incident.h"
#include "model/operator.h"
#include "model/process.h"
#include "model/runtimes.h"

namespace kautopsy::analysis {

class ProgramSource;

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
  std::optional<Location> library_line;  // that matters, where the user's line only calls a library
  std::string library_text;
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

// Stands in where a task has none, so that readers need not ask.
inline const std::shared_ptr<const Operator>& no_operator() {
  static const auto none = std::make_shared<const Operator>(Operator{.level = OperatorLevel::none});
  return none;
}

// A task of any runtime: a kernel, an operator or a transfer. What its runtime does not tell is empty.
struct TaskView {
  Task task;
  std::shared_ptr<const Process> process;
  std::string op;
  std::string api;
  std::string device;
  std::optional<uint64_t> stream;
  Id program = 0;
  std::shared_ptr<const ProgramSource> source;  // of that program, if its record is there
  Progress progress = Progress::unknown;
  CallSiteRef origin;
  std::vector<ArgumentView> arguments;
  std::vector<Tensor> tensors;  // those that were inspected, and all of a framework's operator
  std::shared_ptr<const Operator> operation = no_operator();
  CallSiteRef forward;   // of a backward operator, where that is known
  CallSiteRef replayed;  // of a node in a graph
  std::string symbol;
  bool is_step_a_pass = false;  // of a model that generates, so no weight changes from one to the next

  const RuntimeTraits& runtime() const { return runtime_named(api); }
  bool is_kernel() const { return operation->level == OperatorLevel::none; }
  bool is_framework() const { return operation->level == OperatorLevel::framework; }
  std::optional<Phase> phase() const {
    return is_framework() ? std::optional(operation->phase) : std::nullopt;
  }
  const TaskKey* key() const {
    return operation->level == OperatorLevel::device ? &operation->task_key : nullptr;
  }
  // The tensors whose addresses are known. A dump has none.
  std::span<const Tensor> placed_tensors() const {
    return key() != nullptr && !is_imported(*process) ? operation->tensors : std::span<const Tensor>();
  }
  // Where the user wrote it. For a backward operator, that is at its forward operator.
  const CallSite& site() const { return forward && forward->own_line ? *forward : *origin; }
  const std::optional<std::string>& module() const {
    return forward && forward->module ? forward->module : origin->module;
  }
};

struct ProgramView {
  Program program;
  uint32_t process = 0;
  std::vector<std::string> sources;  // one for each unit; empty where it is no text
  std::string log;
};

}  // namespace kautopsy::analysis
