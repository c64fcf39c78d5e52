#pragma once

#include "analysis/symbols.h"
#include "analysis/views.h"
#include "store/capture_file.h"

namespace kautopsy::analysis {

struct StorageView {
  Storage storage;
  std::shared_ptr<const AllocationView> memory;
  std::string arguments;  // the names of those that lie in it
  store::Path input;
  store::Path output;
};

struct CaptureView {
  store::Path folder;
  CaptureReason reason;
  TaskView launch;
  ProgramView program;
  std::vector<store::Path> source_files;
  std::vector<StorageView> storages;
  std::vector<Unchecked> unchecked;  // damaged blobs
};

// It reads every blob, to check it.
CaptureView view_of(const store::CaptureFile& capture, Symbols& symbols);

}  // namespace kautopsy::analysis
