// statistic.csv, and the table that a device writes for one operator.
#pragma once

#include <functional>

#include "importers/ascend/names.h"
#include "importers/process_writer.h"

namespace kautopsy::importers {

struct StatisticsRow {
  Execution execution;  // empty in an operator's own table
  Slot slot;
  Tensor tensor;
  Contents contents;
  bool has_own_time = false;  // MindSpore gives the time of the row, and not of the execution
};

// A row that cannot be read goes to the writer's problems. Throws InputError if the file cannot.
void read_statistics(const Path& file, bool names_operators, ProcessWriter& writer,
                     const std::function<void(StatisticsRow)>& visit);

}  // namespace kautopsy::importers
