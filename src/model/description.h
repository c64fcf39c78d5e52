// What a runtime says of a task and of its faults, through the C API. Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/tensor.h"

namespace kautopsy {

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

struct Operator {
  std::string type;
  std::string name;
  std::vector<std::string> originals;  // that were fused into it

  const std::string& title() const { return name.empty() ? type : name; }
};

struct PlacedTensor {
  Tensor tensor;
  uint64_t address = 0;
  std::optional<uint32_t> word;  // of the argument block, which holds the address
};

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

// A task as it was at one launch.
struct Description {
  Id id = 0;
  Operator op;
  TaskKey task_key;
  uint64_t model = 0;
  std::vector<PlacedTensor> tensors;
  std::optional<Block> block;
  uint64_t tiling_key = 0;
  std::string tiling_data;
  std::string text;
  std::string kernel;
  Id binary = 0;
  uint64_t start_address = 0;
  std::string core_type;
  uint64_t block_count = 0;
};

// Belongs to an incident. It is written at once, and again with what could be read from the device.
struct ReportedFault {
  Id incident = 0;
  TaskKey key;
  int64_t code = 0;
  std::string message;
  std::optional<Block> block;
  std::vector<PlacedTensor> tensors;  // with `after`, as they were found
  std::string binary;                 // a blob among the findings
  std::string binary_problem;
};

// What a pattern may match besides the operator's title.
std::vector<std::string> other_names_of(const Description& task);

}  // namespace kautopsy
