// A device's fault as its runtime's log and dump tell it. What they leave out is empty.
// Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/tensor.h"

namespace kautopsy {

struct FailedCore {
  std::string unit;  // such as "vector core"
  std::optional<uint64_t> number;
  std::optional<uint64_t> block;
  std::optional<uint64_t> offset;  // of the instruction, from the start of the kernel
  std::string cause;

  bool operator==(const FailedCore&) const = default;
};

struct LoggedFault {
  Id incident = 0;
  uint32_t pid = 0;
  std::optional<uint32_t> rank;
  std::optional<uint32_t> device;
  std::optional<uint64_t> stream;
  std::optional<uint64_t> task;
  std::string kernel;

  std::string kind;  // such as "vector core exception"
  int32_t code = 0;
  std::vector<FailedCore> cores;  // the one that says most comes first
  std::string assertion;
  std::vector<uint64_t> arguments;  // the words that the kernel was given

  std::string log;  // a path; empty for text that a framework gave
  uint64_t line = 0;
  std::string time;  // local, as "2025-07-09 09:55:37.362"

  std::string dump;             // a path
  std::vector<Tensor> tensors;  // as they were found after the fault
};

}  // namespace kautopsy
