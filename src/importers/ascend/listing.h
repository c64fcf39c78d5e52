// Gathers what a folder has about each execution: a binary file, extracted arrays, or rows of statistics.
#pragma once

#include <map>

#include "importers/ascend/statistics.h"

namespace kautopsy::importers {

struct ListedExecution {
  Execution execution;
  const DumpFolder* folder = nullptr;
  std::string binary;
  std::map<Slot, std::pair<std::string, FileName>> arrays;
  std::map<Slot, std::pair<Tensor, Contents>> rows;
  std::vector<std::string> overflows;
};

// In the order of execution. Overflow records go to the operators that they name.
std::vector<ListedExecution> list_executions(const DumpFolder& folder, ProcessWriter& writer);

}  // namespace kautopsy::importers
