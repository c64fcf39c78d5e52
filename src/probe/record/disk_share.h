#pragma once

#include <mutex>

#include "store/run_directory.h"

namespace kautopsy::probe {

// This process's part of --disk-budget. It claims a little ahead, so that it seldom looks at the others.
class DiskShare {
 public:
  DiskShare(store::RunDirectory run, store::ProcessFolder own) : run_(std::move(run)), own_(std::move(own)) {}

  // Throws std::system_error if the claim cannot be written.
  bool spend(uint64_t bytes, uint64_t budget);

 private:
  bool claim(uint64_t least, uint64_t budget);

  store::RunDirectory run_;
  store::ProcessFolder own_;
  std::mutex mutex_;
  uint64_t spent_ = 0;
  uint64_t claimed_ = 0;
  uint64_t budget_ = 0;  // that the claim was made under
};

}  // namespace kautopsy::probe
