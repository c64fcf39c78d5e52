// Runs a kernel on the CPU, with the checks. The same launch always gives the same findings.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "config/tools.h"
#include "model/incident.h"
#include "simulator/definedness.h"
#include "simulator/lanes/loop.h"

namespace kautopsy::simulator {

struct Storage {
  char* data = nullptr;
  uint64_t size = 0;
  std::shared_ptr<Definedness> definedness;  // null while all of it is defined; a launch may set it
};

// A tensor that pointers can come from.
struct Object {
  std::string name;
  DType dtype = DType::unknown;
  uint32_t storage = 0;
  int64_t offset = 0;  // of its pointer in the storage, in bytes
  Shape shape;
  Shape strides;
  bool has_whole_storage = false;  // its shape is not known
};

// A kernel that is ready to run. Thread-safe.
struct Executable {
  // Throws Unsupported.
  explicit Executable(Kernel finished);

  Kernel kernel;
  std::vector<Loop> loops;  // for each instruction; null unless it is lanewise
  // Its programs have met in memory before, so it is no use to try them side by side.
  mutable std::atomic<bool> has_met = false;
};

// The loop that a program of a running launch has been in for long. Any thread may read it.
struct LongLoop {
  std::atomic<uint64_t> rounds = 0;  // 0 if there is none
  std::atomic<uint64_t> program = 0;
  std::atomic<uint32_t> instruction = 0;
};

struct Launch {
  const Executable* executable = nullptr;
  std::array<uint32_t, 3> grid{1, 1, 1};
  // For each parameter its bits, or the number of its object.
  std::vector<uint64_t> arguments;
  std::vector<Object> objects;
  std::vector<Storage> storages;
  ToolSet tools = 0;
  uint64_t max_rounds = UINT64_MAX;  // of a loop that no counter ends, before it is taken to be endless
  std::shared_ptr<LongLoop> long_loop = std::make_shared<LongLoop>();
};

struct Finding {
  Cause cause = Cause::unknown;
  Violation facts;
  std::optional<uint32_t> storage;
};

struct Outcome {
  // Bad accesses are skipped and listed whatever the tools. Failed assertions come
  // last, and then an endless_loop.
  std::vector<Finding> findings;
  std::vector<std::string> unchecked;
  std::string printed;
};

Outcome simulate(Launch& launch);

// Whether all of its accesses are certain to pass memcheck. It computes only their addresses, and touches no
// storage, so a kernel that loads its indices has no such proof.
bool is_provably_safe(Launch& launch);

// Nothing unless a program has been going round one loop for long.
std::optional<BadAccess> long_loop_of(const Launch& launch);

}  // namespace kautopsy::simulator
