// What is inspected. All of it can change while the program runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "config/tools.h"

namespace kautopsy {

// Both ends belong to it.
struct NumberRange {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;

  bool operator==(const NumberRange&) const = default;
};

// Whose tensors are inspected.
enum class Level : uint8_t { operators, modules };

// An empty list chooses everything.
struct Selection {
  std::vector<std::string> only;  // patterns of operators' names
  std::vector<std::string> exclude;
  std::vector<NumberRange> launches;
  std::vector<NumberRange> steps;
  std::vector<NumberRange> ranks;
  uint64_t every = 1;
  bool inputs = true;
  bool outputs = true;

  bool operator==(const Selection&) const = default;
};

struct Watch {
  bool nonfinite = false;
  bool stats = false;
  bool tensors = false;
  bool fault_dumps = true;
  bool verbose = false;
  Selection selection;
  std::optional<uint64_t> max_findings;
  uint64_t disk_budget = 10 * gibibyte;
  ToolSet tools = 0;
  Level level = Level::operators;

  bool operator==(const Watch&) const = default;
};

}  // namespace kautopsy
