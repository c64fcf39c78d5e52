// The logs and exception dumps among the files that a user has named.
#pragma once

#include <vector>

#include "base/progress_line.h"
#include "importers/formats/dump_files.h"
#include "model/logged_fault.h"

namespace kautopsy::importers {

using Problems = std::vector<std::pair<Path, std::string>>;

class FaultFiles {
 public:
  // Both return whether the file is of no use to other readers.
  bool add(const Path& file);
  bool add_dump(const Path& file);
  void add_named_log(const Path& file) { named_log_ = file; }

  // No link is followed out of `root`.
  std::vector<LoggedFault> read(const Path& root, ProgressLine& progress, Problems& problems) const;

 private:
  Path named_log_;
  std::vector<Path> logs_;
  std::vector<Path> texts_;  // which may be about anything
  std::vector<LoggedFault> dumps_;
};

// The pid in a name such as plog-85483_20240419181317186.log.
std::optional<uint32_t> pid_of_log(const Path& file);

}  // namespace kautopsy::importers
