// What a framework or a runtime says of a launch beyond its task. Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/tensor.h"

namespace kautopsy {

enum class Phase : uint8_t { forward, backward, optimizer };

enum class OperatorLevel : uint8_t {
  framework,  // it runs inside the call that launches it, as in PyTorch
  device,     // a runtime hands it to a device under a TaskKey
  none,       // the launch is a bare kernel
};

// What the device calls a task.
struct TaskKey {
  uint32_t device = 0;
  uint64_t stream = 0;
  uint64_t task = 0;
  std::optional<uint32_t> context;
  std::optional<uint32_t> thread;

  bool operator==(const TaskKey&) const = default;
};

// "task 7 on stream 3 of device 0"
std::string key_text(const TaskKey& key);

constexpr size_t block_word_size = 8;

// An argument block at one moment.
struct Block {
  uint64_t size = 0;
  uint64_t address = 0;
  bool is_on_host = false;
  std::string bytes;
  std::string problem;  // why there are none

  // Nothing beyond the bytes. A last word that is not whole is filled with zeros.
  std::optional<uint64_t> word(size_t index) const;
  size_t word_count() const { return (bytes.size() + block_word_size - 1) / block_word_size; }
};

// Launches that are alike may share one. Each writer fills in what it knows, and leaves the rest empty.
struct Operator {
  Id id = 0;
  OperatorLevel level = OperatorLevel::framework;
  std::string type;  // these two are empty where the task's name says it all
  std::string name;
  std::string overload;
  std::vector<std::string> originals;  // the operators that were fused into it
  Phase phase = Phase::forward;
  std::vector<Parameter> parameters;  // their values are the task's arguments
  std::vector<Tensor> tensors;        // without contents

  // Of a backward operator: its autograd node, and the forward operator that made that node.
  std::string node;
  std::string forward_op;
  Id forward_stack = 0;

  // How a runtime hands it to a device.
  TaskKey task_key;
  uint64_t model = 0;
  std::optional<Block> block;
  uint64_t tiling_key = 0;
  std::string tiling_data;
  std::string text;
  std::string kernel;
  Id binary = 0;
  uint64_t start_address = 0;
  std::string core_type;
  uint64_t block_count = 0;

  const std::string& title() const { return name.empty() ? type : name; }
};

// Belongs to an incident. It is written at once, and again with what could be read from the device.
struct ReportedFault {
  Id incident = 0;
  TaskKey key;
  int64_t code = 0;
  std::string message;
  std::optional<Block> block;
  std::vector<Tensor> tensors;  // with `after`, as they were found
  std::string binary;           // a blob among the findings
  std::string binary_problem;
};

// What a pattern may match besides the operator's title.
std::vector<std::string> other_names_of(const Operator& op);

}  // namespace kautopsy
