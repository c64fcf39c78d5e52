// The files in which Ascend's runtime saves the memory of a task that has failed.
#pragma once

#include <span>

#include "importers/ascend/binary_tensors.h"
#include "importers/formats/dump_files.h"
#include "model/logged_fault.h"

namespace kautopsy::importers {

// Below the folder in which the runtime works. It has a folder for each device.
constexpr std::string_view exception_folder = "extra-info/data-dump";

// What its path tells: `dump`, and the device, stream, task and time. Nothing if it is no such file.
std::optional<LoggedFault> fault_of_dump(const Path& file);

// Gives each dump to the fault that it belongs to, and returns the dumps that have none.
std::vector<LoggedFault> join_dumps(std::span<const LoggedFault> dumps, std::span<LoggedFault> faults);

// The failed task. Its tensors go into the fault too. A damaged file goes to `sink`, and gives none.
Launch read_exception_dump(LoggedFault& fault, const TensorSink& sink);

}  // namespace kautopsy::importers
