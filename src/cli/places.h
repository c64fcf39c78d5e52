// Where runs go, and how they are found again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/incident.h"
#include "store/run_directory.h"

namespace kautopsy::cli {

struct Destination {
  std::optional<store::RunDirectory> run;  // nothing if no folder can be written at all
  std::vector<Unchecked> problems;
};

// Claims `output`, or a new folder if that is empty. A folder that cannot be written must not stop the
// program, so the run then goes to the temporary folder.
Destination claim_destination(const std::string& output, const std::string& program);

// Newest first. Throws InputError if there is none.
std::vector<store::Path> latest_runs();

// `path` itself, or the capture that it is the records of.
store::Path folder_meant_by(const std::string& path);

}  // namespace kautopsy::cli
